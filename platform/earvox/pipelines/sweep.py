"""The sweep job: every operating point over a corpus, then scores and a report."""

from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from typing import Any

import pyarrow as pa

from earvox import audio, storage, traces
from earvox.blocks import cut
from earvox.decoding.calibration import calibrate
from earvox.decoding.noise import LeadIn, noise_files
from earvox.decoding.rollouts import Recording, roll_out
from earvox.errors import UserError
from earvox.models import defaults
from earvox.models.adapter import distinct, find_adapter
from earvox.models.wait_policy import find_wait_policy
from earvox.pipelines import score
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.job import Job, Models
from earvox.pipelines.resumable import Record
from earvox.pipelines.stages import Recordings
from earvox.pipelines.sweep_settings import SweepSettings
from earvox.policies import Confidence
from earvox.prompts import Pair
from earvox.records import BASE, OperatingPoint, Rejection
from earvox.runs.folder import RunFolder
from earvox.runs.identities import identities
from earvox.runs.inventory import Inventory
from earvox.runs.shard import Shard
from earvox.synthesis.anchor import Task


def run(settings: SweepSettings, cluster: Cluster) -> tuple[dict[str, Any], score.Result]:
    """Run or resume the job. Returns what it wrote to run.json, and the scores."""
    with (folder := RunFolder(settings.out)).locked():
        record, comet = decode(settings, cluster), settings.comet or None
        return record, score.run(folder, cluster, comet, settings.device, settings.replicas)


def decode(settings: SweepSettings, cluster: Cluster) -> dict[str, Any]:
    """The traces and the calibration, without scores. The caller holds the folder's lock."""
    settings.check()
    adapters = {name: find_adapter(name) for name in settings.adapter if name != BASE}
    found, waiting = (
        distinct(adapters.values()),
        find_wait_policy(settings.wait_policy, settings.model),
    )
    settings = settings.resolved(adapters, waiting)
    folder, lead_in = RunFolder(settings.out), lead_in_for(settings)
    job = Job(settings, folder, cluster, found, waiting)
    trained = [part for part in (*found, waiting) if part]
    seconds = defaults.block_length(job.checkpoint, trained, settings.given("block_seconds"))
    decoding = defaults.Decoding(
        job.checkpoint, found, seconds, settings.merge_tail, waiting, job.engine
    )
    points = settings.points(decoding)
    for source, to, point in product(sorted(job.inventory.languages), settings.to, points):
        if not job.checkpoint.abilities.refusal(pair := Pair(source, to)):
            decoding.check_learned(pair, point)
    job.settle(block_seconds=seconds)
    if not settings.allow_trained_on:
        refuse_trained_on(job.inventory, {part.uri: part.trained_on() for part in trained})
    calibrated = frozenset(islice(job.inventory.fingerprints, settings.calibration))
    sweep = Sweep(settings, decoding, points, lead_in, calibrated)
    summarize = partial(_write_calibration, folder)
    job.needs += lead_in.recordings
    return job.run(sweep, len(points) * len(settings.to), summarize, audio.load_or_stream)


def lead_in_for(settings: SweepSettings) -> LeadIn:
    if settings.noise is None:
        return LeadIn(settings.lead_in, settings.seed)
    if not settings.lead_in:
        raise UserError("--noise is the sound of a lead-in; add --lead-in SECONDS")
    return LeadIn(settings.lead_in, settings.seed, noise_files(settings.noise))


def refuse_trained_on(inventory: Inventory, trained: dict[str, set[str]]) -> None:
    """`trained` has the identities of each adapter's recordings."""
    if not any(trained.values()):
        return
    own = identities(inventory.utterances())
    for uri, seen in trained.items():
        if met := [name for name, identity in own.items() if identity in seen]:
            raise UserError(
                f"{uri} was trained on {len(met)} of these utterances, such as {met[0]};"
                " use other ones, or add --allow-trained-on"
            )


@dataclass(frozen=True)
class Sweep:
    """What a replica does with each batch."""

    settings: SweepSettings
    decoding: defaults.Decoding
    points: list[OperatingPoint]
    lead_in: LeadIn
    calibrated: frozenset[str]  # ids

    def __call__(self, models: Models, batch: Recordings) -> Shard:
        settings, abilities = self.settings, self.decoding.checkpoint.abilities
        recordings: list[Recording] = []
        tasks: list[Task] = []
        refused: list[Rejection] = []
        for utterance, samples in batch:
            pairs, refusals = abilities.pairs(utterance, settings.to)
            refused += refusals
            vad = settings.uses_vad(utterance, samples)
            setups = [self.decoding.setup(*each, vad) for each in product(pairs, self.points)]
            recordings.append(Recording(utterance, samples, setups))
            fits = len(samples) / audio.RATE <= abilities.max_seconds
            if utterance.id in self.calibrated and fits and not isinstance(samples, audio.Streamed):
                tasks += (
                    Task(utterance, pair, cut(samples, self.decoding.block_seconds))
                    for pair in pairs
                )
        # Decoding first, so that its measured times include the encoding of audio.
        rollouts = roll_out(models.engine, recordings, self.lead_in, models.waiter)
        systems = sorted(
            {(p.adapter, p.protocol) for p in self.points if p.policy == Confidence.name}
        )
        positions = calibrate(models.engine, tasks, systems) if systems else []
        return Shard.of(traces.rollout_table(rollouts), refused, calibration=positions)


def _write_calibration(folder: RunFolder, _: Record) -> dict[str, Any]:
    rows = folder.notes("calibration")
    rows.sort(key=lambda row: row["id"])
    table = pa.Table.from_pylist(rows, traces.CALIBRATION)
    storage.write_table(folder.path("calibration.parquet"), table)
    return {"calibration_positions": len(rows)}
