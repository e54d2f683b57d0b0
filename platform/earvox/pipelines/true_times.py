"""A miniature corpus's true token times, in a folder like that of `earvox align`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from earvox import audio, traces
from earvox.alignment import times
from earvox.engine import Work
from earvox.miniature import times as truth
from earvox.miniature.language import SOURCE
from earvox.models.checkpoint import MINIATURE, find
from earvox.pipelines import choices
from earvox.pipelines.resumable import Resumable
from earvox.pipelines.settings import AlignSettings
from earvox.pipelines.stages import Outcome
from earvox.runs.folder import RunFolder
from earvox.runs.inventory import Inventory
from earvox.runs.shard import Ledger, Shard
from earvox.text import units


def write(manifest: Path, to: list[str], out: str) -> None:
    settings = AlignSettings.parse(corpora=[str(manifest)], to=to, out=out)
    choices.check_languages(find(MINIATURE), [SOURCE], settings.to)
    with (folder := RunFolder(settings.out)).locked():
        job = Resumable(settings, folder)
        job.describe({"model": "truth", "word_model": "truth"}, "", {})
        job.finish(partial(_outcomes, manifest, settings, job.inventory), lambda _: {})


def _outcomes(
    manifest: Path, settings: AlignSettings, inventory: Inventory, done: set[str]
) -> Iterator[Outcome]:
    phrases = truth.phrases(manifest)
    for batch in inventory.without(done).batches(256):
        chains = []
        for utterance in batch:
            samples = audio.load(utterance.audio)
            for to in settings.to:
                text = utterance.references[to]
                timed = units(text, to), truth.said(text, to, phrases[utterance.id])
                chains.append(times.chain(utterance, to, *timed, samples, settings.block_seconds))
        yield Outcome([u.id for u in batch], Shard(traces.chain_table(chains), Ledger()), Work(), 0)
