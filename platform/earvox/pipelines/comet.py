"""COMET as a Ray Data stage: a pool of actors scores each distinct triple of texts once."""

import logging
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
import tenacity
from more_itertools import chunked

from earvox.comet import checkpoint
from earvox.comet.scorer import Scorer
from earvox.errors import UserError
from earvox.metrics import comet_scores, sweep
from earvox.metrics.comet_scores import Triple
from earvox.pipelines.cluster import Cluster, Placement
from earvox.pipelines.dataflow import BLOCKWISE, QUEUED_BYTES, progress, ray_data, values
from earvox.pipelines.stages import packed, unpacked
from earvox.runs.folder import RunFolder
from earvox.text import normalize

log = logging.getLogger(__name__)
# Triples that an actor takes at once. They are saved together, so a stop loses no more.
CHUNK = {"cpu": 128, "cuda": 1024}


@dataclass(frozen=True)
class CometStatus:
    model: str | None = None  # None when COMET is off
    scored: int = 0  # distinct triples scored by this run
    reused: int = 0  # and those that were saved earlier
    problem: str | None = None  # one line, if COMET was wanted and is missing


@dataclass(frozen=True)
class Hardware:
    device: str = "auto"
    replicas: int | None = None


def run(folder: RunFolder, cluster: Cluster, model: str, hardware: Hardware) -> CometStatus:
    """Score what is not scored yet. Nothing that goes wrong with COMET is raised."""
    wanted, untranscribed = _triples(folder)
    if not wanted:
        problem = "No COMET: it needs transcripts, and this sweep's corpus has none."
        return CometStatus(model, problem=problem)
    status = _attempt(folder, cluster, hardware, model, wanted)
    if untranscribed and not status.problem:
        problem = (
            "No COMET in the rows with an utterance that has no transcript"
            f" ({len(untranscribed):,}, such as {min(untranscribed)!r});"
            " add the transcripts and sweep again."
        )
        return replace(status, problem=problem)
    return status


def _triples(folder: RunFolder) -> tuple[set[Triple], set[str]]:
    """The distinct texts to score, and the utterances that have no source text."""
    found, untranscribed = set(), set()
    for series in sweep.load(folder).series:
        for (source, output), case in zip(series.texts, series.cases, strict=True):
            if source:
                found.add(comet_scores.triple(source, output, case.reference))
            else:
                untranscribed.add(case.id)
    return found, untranscribed


def _attempt(
    folder: RunFolder, cluster: Cluster, hardware: Hardware, model: str, wanted: set[Triple]
) -> CometStatus:
    try:
        return _score(folder, cluster, hardware, checkpoint.find(model), wanted)
    except Exception as error:
        earlier = comet_scores.read(folder)
        if earlier and earlier.model == model and wanted <= earlier.scores.keys():
            log.info("Keeping the saved COMET scores, because %s.", _reason(error))
            return CometStatus(model, reused=len(wanted))
        later = shlex.join(["earvox", "score", folder.uri, "--comet", model])
        return CometStatus(model, problem=f"No COMET: {_reason(error)}. To add it later: {later}")


def _reason(error: Exception) -> str:
    text = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"[:300]
    return normalize(text)


def _score(
    folder: RunFolder,
    cluster: Cluster,
    hardware: Hardware,
    found: checkpoint.CometCheckpoint,
    wanted: set[Triple],
) -> CometStatus:
    missing = wanted - comet_scores.saved(folder, found.revision).keys()
    count = len(missing)
    if missing:
        cluster.check_shared([found.name])
        log.info("Scoring with %s. Its first use on a machine installs COMET.", found.name)
        lost = tenacity.retry_if_exception_type(cluster.ray.exceptions.RayError)
        attempts = tenacity.Retrying(retry=lost, stop=tenacity.stop_after_attempt(3), reraise=True)
        with progress(count, 0, "translations") as bar:
            for attempt in attempts:
                with attempt:
                    for scores in _chunks(cluster, hardware, found, missing):
                        comet_scores.add(folder, found.revision, scores)
                        missing -= scores.keys()
                        bar.update(len(scores))
    comet_scores.select(folder, found.name, found.revision)
    return CometStatus(found.name, count, len(wanted) - count)


class _Replica:
    def __init__(self, found: checkpoint.CometCheckpoint, placement: Placement) -> None:
        self._arguments = found, placement.device, placement.threads
        self._scorer: Scorer | None = None

    def __call__(self, block: pa.Table) -> pa.Table:
        (triples,) = unpacked(block)
        try:  # Raised here, a failure would only make Ray try again.
            self._scorer = self._scorer or Scorer(*self._arguments)
            return packed(dict(zip(triples, self._scorer.score(triples), strict=True)))
        except Exception as error:
            return packed(UserError(_reason(error)))


def _chunks(
    cluster: Cluster, hardware: Hardware, found: checkpoint.CometCheckpoint, triples: set[Triple]
) -> Iterator[dict[Triple, float]]:
    data = ray_data(cluster.ray, QUEUED_BYTES["cpu"])
    placement = cluster.place(cluster.device(hardware.device), hardware.replicas, 1)
    # Texts of like length need little padding.
    texts = sorted(triples, key=lambda triple: (sum(map(len, triple)), triple))
    blocks = list(map(packed, chunked(texts, CHUNK[placement.device])))
    replicas = min(placement.replicas, len(blocks))
    results = data.from_blocks(blocks).map_batches(
        _Replica,
        fn_constructor_args=(found, placement),
        max_restarts=0,  # Else its chunks would wait for its restart, even for ever.
        compute=data.ActorPoolStrategy(size=replicas, max_tasks_in_flight_per_actor=2),
        **placement.resources,
        **BLOCKWISE,
    )
    for scores in values(results):
        if isinstance(scores, UserError):
            raise scores
        yield scores
