"""Everything that is computed from a sweep's saved traces."""

from dataclasses import dataclass

from earvox.metrics import sweep
from earvox.metrics.scores import Row, write_scores
from earvox.pipelines import comet as comet_stage
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.comet import CometStatus
from earvox.report import Answer, page_uri, write_report
from earvox.runs.folder import RunFolder


@dataclass(frozen=True)
class Result:
    rows: list[Row]  # of scores.csv
    answers: list[Answer]
    comet: CometStatus
    report: str  # the page's URI


def run(
    folder: RunFolder,
    cluster: Cluster,
    comet: str | None,
    device: str = "auto",
    replicas: int | None = None,
) -> Result:
    """Write scores.csv and the report, with COMET if it can be had. The caller holds the lock.

    With `comet` None, nothing new is scored with COMET; scores saved earlier still count.
    """
    sweep.check(folder)
    # First without the new COMET scores, which can take hours and be interrupted.
    rows = write_scores(folder)
    hardware = comet_stage.Hardware(device, replicas)
    status = comet_stage.run(folder, cluster, comet, hardware) if comet else CometStatus()
    if comet:
        rows = write_scores(folder)
    return Result(rows, write_report([folder], folder), status, page_uri([folder], folder))
