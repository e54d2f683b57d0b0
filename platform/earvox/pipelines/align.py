"""The alignment job: transcripts and translations in, token times out, as chains."""

import logging
from functools import partial
from typing import TYPE_CHECKING, Any

from earvox import traces
from earvox.alignment import carrying, times
from earvox.engines.loading import load_aligner
from earvox.errors import BadRecord, UserError
from earvox.languages import UNSPACED
from earvox.models.checkpoint import Pretrained, find_pretrained
from earvox.pipelines import dataflow, stages
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.resumable import Resumable
from earvox.pipelines.settings import AlignSettings
from earvox.pipelines.synthesize import lags
from earvox.records import Rejection, Utterance
from earvox.runs.folder import RunFolder
from earvox.runs.shard import Shard
from earvox.text import normalize, units

if TYPE_CHECKING:
    from earvox.engines.aligner import Aligner

log = logging.getLogger(__name__)
ENGLISH_MODEL = "facebook/wav2vec2-base-960h"
MAX_SECONDS, BATCH_SIZE = 120.0, 16


def run(settings: AlignSettings, cluster: Cluster) -> dict[str, Any]:
    """Run or resume the job, and return what it wrote to run.json."""
    with (folder := RunFolder(settings.out)).locked():
        job = Resumable(settings, folder)
        _check(settings, job)
        speech = _find(settings.model or ENGLISH_MODEL, "model", job.earlier)
        words = _find(settings.word_model, "word_model", job.earlier)
        longest = settings.longest_seconds(MAX_SECONDS)
        chosen = {"model": speech.name, "word_model": words.name, "max_seconds": longest}
        job.describe(chosen, f"{speech.revision}+{words.revision}", {})

        def outcomes(done: set[str]) -> Any:
            placement = cluster.place(cluster.device(settings.device), settings.replicas, 1)
            cluster.check_shared([speech.name, words.name])
            log.info("Loading %s and %s (%s).", speech.name, words.name, placement.device)
            load = partial(load_aligner, speech, words, placement.device)
            process = partial(_process, settings)
            small = 0 if settings.replicas else BATCH_SIZE
            plan = stages.Plan(load, placement, settings.min_seconds, longest, process, small=small)
            size = settings.batch_size or BATCH_SIZE
            return dataflow.outcomes(cluster, plan, job.inventory, done, size)

        return job.finish(outcomes, partial(lags, folder))


def _find(name: str, setting: str, earlier: dict[str, Any] | None) -> Pretrained:
    """At the revision of the run that is resumed."""
    revision = None
    if earlier and earlier["settings"][setting] == name:
        revision = earlier["model_revision"].split("+")[setting == "word_model"]
    return find_pretrained(name, revision, "--" + setting.replace("_", "-"))


def _check(settings: AlignSettings, job: Resumable) -> None:
    if not settings.model and job.inventory.languages - {"en"}:
        raise UserError("the default aligner hears English only; give --model a CTC model")
    for to in settings.to if job.inventory.fingerprints else ():
        if not any(u.transcript and to in u.references for u in job.inventory.utterances()):
            raise UserError(
                f"no utterance has both a transcript and a translation into {to};"
                " without them, use earvox synthesize"
            )


def _process(settings: AlignSettings, aligner: "Aligner", recordings: stages.Recordings) -> Shard:
    chains, rejections = [], []
    for utterance, samples in recordings:
        try:
            if not (words := (utterance.transcript or "").split()):
                raise BadRecord("it has no transcript")
            ends = aligner.word_ends(samples, words)
        except BadRecord as reason:
            rejections.append(Rejection(utterance.id, str(reason)))
            continue
        for to in settings.to:
            try:
                timed = _timed(aligner, utterance, to, words, ends)
                chains.append(times.chain(utterance, to, *timed, samples, settings.block_seconds))
            except BadRecord as reason:
                rejections.append(Rejection(utterance.id, str(reason), to))
    return Shard.of(traces.chain_table(chains), rejections)


def _timed(
    aligner: "Aligner", utterance: Utterance, to: str, words: list[str], ends: list[float]
) -> tuple[list[str], list[float | None]]:
    if not (own := units(normalize(utterance.references.get(to, "")), to)):
        raise BadRecord("it has no translation")
    # A transcript in capitals, as LibriSpeech's are, would mean little to a cased model.
    spelled = [word.lower() for word in words] if "".join(words).isupper() else words
    return own, carrying.carried(aligner.similarity(spelled, own), ends, own, to not in UNSPACED)
