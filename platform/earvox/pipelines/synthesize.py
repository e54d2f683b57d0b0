"""The synthesis job: corpora in, chains out."""

from dataclasses import asdict
from functools import partial
from typing import Any

from earvox import traces
from earvox.blocks import cut
from earvox.models import defaults
from earvox.models.abilities import Abilities
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.job import Job, Models
from earvox.pipelines.resumable import Record
from earvox.pipelines.settings import SynthesisSettings
from earvox.pipelines.stages import Recordings
from earvox.runs.folder import RunFolder
from earvox.runs.shard import Shard
from earvox.synthesis.anchor import Task
from earvox.synthesis.chains import synthesize
from earvox.synthesis.summary import summarize


def run(settings: SynthesisSettings, cluster: Cluster) -> dict[str, Any]:
    """Run or resume the job, and return what it wrote to run.json."""
    folder = RunFolder(settings.out)
    with folder.locked():
        job = Job(settings, folder, cluster)
        seconds = defaults.block_length(job.checkpoint, [], settings.given("block_seconds"))
        job.settle(block_seconds=seconds)
        settings = settings.model_copy(update={"block_seconds": seconds})
        return job.run(
            partial(process, settings, job.checkpoint.abilities),
            len(settings.to),
            partial(_results, folder),
        )


def process(
    settings: SynthesisSettings, abilities: Abilities, models: Models, recordings: Recordings
) -> Shard:
    tasks, refused = [], []
    for utterance, samples in recordings:
        blocks = cut(samples, settings.block_seconds)
        pairs, refusals = abilities.pairs(utterance, settings.to)
        tasks += [Task(utterance, pair, blocks) for pair in pairs]
        refused += refusals
    result = synthesize(models.engine, tasks, settings.margins, settings.method)
    result.chains.sort(key=lambda chain: (chain.utterance.id, chain.target_language, chain.margin))
    audit = list(map(asdict, result.audit))
    return Shard.of(traces.chain_table(result.chains), refused + result.rejections, audit=audit)


def _results(folder: RunFolder, known: Record) -> Record:
    audit = folder.write_notes("audit")
    kinds = {"cleaned": "removed", "quarantined": "quarantine", "doubtful": "doubt"}
    anchors = {name: sum(bool(e[key]) for e in audit) for name, key in kinds.items()}
    return {"anchors": anchors} | lags(folder, known)


def lags(folder: RunFolder, known: Record) -> Record:
    """What run.json says of any folder of chains."""
    chains = (chain for table in folder.tables() for chain in traces.chains(table))
    return {"chains": known.get("chains") or [asdict(summary) for summary in summarize(chains)]}
