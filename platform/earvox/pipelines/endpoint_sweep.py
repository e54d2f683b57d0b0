"""A sweep through a running service. The service does the work, so threads are enough here."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from itertools import product, takewhile
from typing import Any

import tenacity

from earvox import audio, traces
from earvox.client import LOST, Client, ServiceError, paced, step_of
from earvox.decoding.noise import LeadIn
from earvox.decoding.rollouts import Recording, chunks, with_offline
from earvox.decoding.session import Setup
from earvox.engine import Work
from earvox.errors import UserError
from earvox.pipelines import dataflow, score, stages
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.resumable import Resumable
from earvox.pipelines.sweep import lead_in_for, refuse_trained_on
from earvox.pipelines.sweep_settings import MAX_STREAMS, SweepSettings
from earvox.prompts import Pair
from earvox.records import OperatingPoint, Rejection, Rollout, Utterance
from earvox.runs.folder import RunFolder
from earvox.runs.inventory import Inventory
from earvox.runs.shard import Shard

# What the service decides, and a sweep through it cannot.
THE_SERVICES = ["model", "engine", "device", "replicas", "tensor_parallel", "batch_size"]
THE_SERVICES += ["block_seconds", "merge_tail", "calibration", "wait_policy"]
PASSING = (LOST, "too_many_streams", "shutting_down")
RETRIES, PATIENCE_SECONDS = 12, 120


def run(settings: SweepSettings, cluster: Cluster) -> tuple[dict[str, Any], score.Result]:
    for name in (name for name in THE_SERVICES if getattr(settings, name) != _default(name)):
        raise UserError(f"--{name.replace('_', '-')} is not for --endpoint; leave it out")
    client = Client(str(settings.endpoint))
    listing = client.get("/v1/models")
    offered = {entry["adapter"]: entry for entry in listing["data"] if "adapter" in entry}
    if not offered:
        raise UserError(f"{client.url} is another kind of server; give the URL of `earvox serve`")
    names = settings.adapter if "adapter" in settings.model_fields_set else [next(iter(offered))]
    for what, asked, known in (
        ("adapter", names, offered),
        ("to", settings.to, listing["targets"]),
    ):
        for absent in (name for name in asked if name not in known):
            raise UserError(f"--{what} {absent}: the service has {', '.join(known)}")
    if listing.get("wait_policy_revision"):
        settings = settings.with_wait_policy()
    points = [
        OperatingPoint(name, protocol, *policy)
        for name, policy in product(sorted(set(names)), dict.fromkeys(settings.policies()))
        for protocol in settings.protocol or [offered[name]["protocol"]]
    ]
    with (folder := RunFolder(settings.out)).locked():
        job = Resumable(settings, folder)
        job.describe(
            {"model": listing["model"], "engine": "endpoint", "adapter": sorted(set(names))}
            | {"block_seconds": listing["block_seconds"], "calibration": 0},
            listing["revision"],
            {name: offered[name]["revision"] for name in names if offered[name]["revision"]},
            listing.get("wait_policy_revision"),
        )
        if not settings.allow_trained_on:
            seen = {name: set(client.get("/v1/trained_on", adapter=name)) for name in names}
            refuse_trained_on(job.inventory, seen)
        # By default that is more than all of its replicas are meant to hold, so they all start.
        count = settings.streams or min(MAX_STREAMS, max(1, listing["max_streams"] // 2))
        streams = _Streams(settings, client, points, count)
        record = job.finish(partial(streams.outcomes, job.inventory), lambda _: {})
        return record, score.run(folder, cluster, settings.comet or None)


def _default(name: str) -> Any:
    return SweepSettings.model_fields[name].default


class _Streams:
    def __init__(
        self, settings: SweepSettings, client: Client, points: list[OperatingPoint], count: int
    ) -> None:
        self._settings, self._client, self._points = settings, client, points
        self._lead_in, self._stopped = lead_in_for(settings), threading.Event()
        self._longest = settings.longest_seconds(audio.MAX_SECONDS)
        self._streams = ThreadPoolExecutor(count)
        self._at_once, self._answered_at = count // len(points) + 2, time.monotonic()

    def outcomes(self, inventory: Inventory, done: set[str]) -> Iterator[stages.Outcome]:
        marks = inventory.fingerprints
        utterances = ThreadPoolExecutor(self._at_once)
        try:
            with dataflow.progress(len(marks), len(done), "utterances") as bar:
                for outcome in utterances.map(self._outcome, inventory.without(done).utterances()):
                    yield outcome
                    bar.update()
        finally:
            self._stopped.set()
            for pool in (utterances, self._streams):
                pool.shutdown(wait=False, cancel_futures=True)

    def _outcome(self, utterance: Utterance) -> stages.Outcome:
        settings, rollouts = self._settings, []
        limits = settings.min_seconds, self._longest
        batch = stages.read_batch([utterance], audio.load_or_stream, *limits)
        rejections = batch.rejections
        for (_, samples), to in product(batch.recordings, settings.to):
            pair = Pair(str(utterance.language), to)
            # The service knows how long a segment may be.
            longest = audio.MAX_SECONDS if settings.uses_vad(utterance, samples) else None
            setups = [Setup(pair, point, segment_seconds=longest) for point in self._points]
            try:
                recordings = [Recording(utterance, samples, setups)]
                rollouts += with_offline(self._decode, recordings, self._lead_in)
            except ServiceError as error:
                if error.code not in ("invalid_language", "decoder_failed"):
                    raise
                rejections.append(Rejection(utterance.id, str(error), to))
        shard = Shard.of(traces.rollout_table(rollouts), rejections)
        return stages.Outcome([utterance.id], shard, Work(), 0.0, batch.unsettled)

    def _decode(self, recordings: Sequence[Recording], lead_in: LeadIn) -> list[Rollout]:
        retrying = tenacity.Retrying(
            sleep=self._stopped.wait,  # type: ignore[arg-type]
            retry=tenacity.retry_if_exception(lambda e: getattr(e, "code", None) in PASSING),
            wait=tenacity.wait_random_exponential(max=30),
            stop=self._gives_up,
            reraise=True,
        )
        streams = [
            self._streams.submit(retrying.copy(), self._stream, recording, setup, lead_in)
            for recording in recordings
            for setup in recording.setups
        ]
        return [stream.result() for stream in streams]

    def _gives_up(self, state: Any) -> bool:
        """A stream waits for room for as long as the others get on."""
        is_waiting = state.outcome.exception().code == "too_many_streams"
        moving = time.monotonic() - self._answered_at < PATIENCE_SECONDS
        tired = state.attempt_number >= RETRIES and not (is_waiting and moving)
        return tired or self._stopped.is_set()

    def _stream(self, recording: Recording, setup: Setup, lead_in: LeadIn) -> Rollout:
        utterance, (source, to) = recording.utterance, setup.pair
        heard, vad = chunks(utterance.id, recording.samples, lead_in), bool(setup.segment_seconds)
        packets = takewhile(
            lambda _: not self._stopped.is_set(), paced(heard) if self._settings.paced else heard
        )
        steps, seconds, started, shown = [], [], time.monotonic(), 0.0
        for message in self._client.messages(
            packets, to, source=source, vad=vad, **asdict(setup.point)
        ):
            steps.append(step := step_of(message))
            self._answered_at = time.monotonic()
            # With these, the computation-aware measures give the times at which the text arrived.
            free, shown = max(shown, step.end_seconds), time.monotonic() - started
            waited = max(0.0, shown - free)
            seconds.append(waited if self._settings.paced else message["compute_seconds"])
        measured = tuple(seconds), lead_in.seconds
        return Rollout(utterance, to, tuple(steps), setup.point, *measured, vad=vad)
