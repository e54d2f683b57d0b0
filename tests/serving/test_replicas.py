"""Replicas come and go under open streams. The last test stops the server."""

import csv
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from websockets.sync.client import connect

from earvox import audio, traces
from earvox.client import Client, ServiceError
from earvox.miniature.speech import write_corpus
from earvox.runs.folder import RunFolder
from support import EARVOX, refusal, speeches, survivors, until, whole


def sweep(server, corpus, out, *options):
    through = ["--endpoint", server.url, "--adapter", "base", "--to", "de", "--no-comet"]
    return [*map(str, ["sweep", corpus, *through, "--out", out, *options])]


def test_replicas_scale_up_under_a_sweep_whose_traces_are_the_librarys(server, waiting, tmp_path):
    command = sweep(server, write_corpus(tmp_path / "in", 24, 71), tmp_path / "out", "--paced")
    command.append("--policy=confidence=0,learned=4")
    with subprocess.Popen([*EARVOX, *command], stdout=subprocess.DEVNULL) as process:
        until(lambda: len(server.replicas()) == 2)
    assert process.returncode == 0
    rollouts = [r for t in RunFolder(tmp_path / "out").tables() for r in traces.rollouts(t)]
    assert len(rollouts) == 48
    for rollout in rollouts[::5]:
        chosen = {"policy": rollout.point.policy, "value": rollout.point.value}
        samples = audio.load(rollout.utterance.audio)
        assert list(rollout.steps) == whole(waiting, samples, "de", **chosen)
    for row in csv.DictReader((tmp_path / "out" / "scores.csv").read_text().splitlines()):
        assert float(row["laal_ca_seconds"]) > float(row["laal_seconds"])
        assert "vad:off" in row["signature"] and "ca:paced" in row["signature"]


def test_a_replica_killed_under_32_streams_changes_no_text(server, local):
    clips = [np.rint(s.samples * 32768).astype(np.int16) for s in speeches(32, seed=72, clauses=3)]
    halfway, killed = threading.Barrier(33, timeout=120), threading.Event()

    def options(index):
        return {"protocol": ("single-turn", "multi-turn")[index % 2], "vad": True}

    def packets(clip):
        yield clip[:70_000]
        killed.wait(300)
        yield clip[70_000:]

    def stream(index):
        client = Client(server.url)
        steps = client.translate(packets(clips[index]), "de", adapter="base", **options(index))
        early = [next(steps)]
        halfway.wait()
        return early + list(steps)

    with ThreadPoolExecutor(32) as pool:
        results = pool.map(stream, range(32))
        halfway.wait()
        until(lambda: server.metric("replicas") == 2)
        # One that has only just started holds no stream.
        oldest = max(server.replicas(), key=lambda replica: replica.cpu_times().user)
        moves = server.metric("moves_total")
        killed.set()
        oldest.kill()
        streams = {local.session("de", **options(i)): clip for i, clip in enumerate(clips)}
        heard, ended = local.push(streams), local.push(dict.fromkeys(streams))
        assert list(results) == [heard[stream] + ended[stream] for stream in streams]
    assert server.metric("moves_total") >= moves + 8


def test_replicas_scale_down_again_without_disturbing_open_streams(server, local, talk):
    until(lambda: server.metric("replicas") == 2 or len(server.replicas()) == 1)

    def packets():
        yield talk[1][:70_000]
        until(lambda: len(server.replicas()) == 1)
        yield talk[1][70_000:]

    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda _: list(Client(server.url).translate(packets(), "de")), range(4))
        assert list(found) == [whole(local, talk[1], "de", vad=True)] * 4


def test_the_wait_policys_deployment_gives_the_librarys_text_through_a_death(server, waiting, talk):
    heard = np.concatenate([np.zeros(80_000, np.float32), talk[1]])
    expected = whole(waiting, heard, "de")
    options = {"adapter": "base", "policy": "learned", "vad": False}
    assert expected != whole(waiting, heard, "de", policy="confidence")
    sent = threading.Event()

    def packets():
        yield heard[:130_000]
        sent.wait(120)
        yield heard[130_000:]

    steps = Client(server.url).translate(packets(), "de", **options)
    early = [next(steps) for _ in range(4)]
    for replica in server.replicas("WaitPolicy"):
        replica.kill()
    sent.set()
    assert early + list(steps) == expected and server.replicas("WaitPolicy")
    with pytest.raises(ServiceError, match="not en into zh"):
        list(Client(server.url).translate([heard], "zh", **options))


def test_a_sweep_is_refused_what_the_service_lacks(server, talk, tmp_path, capsys):
    for options, cause in [
        (["--adapter", "other"], "same, odd, base"),
        (["--to", "ko"], "the service has"),
        (["--block-seconds", "1"], "not for --endpoint"),
    ]:
        assert cause in refusal(capsys, *sweep(server, talk[0], tmp_path, *options))
    assert "cannot listen" in refusal(capsys, "serve", "--port", server.port)


def test_shutdown_finishes_open_sentences_and_no_text_was_logged(server, local, talk):
    family, heard = server.descendants(), talk[1][:90_000]
    logs = {Path(a.partition("=")[2]) for p in family for a in p.cmdline() if "--log_dir=" in a}
    with connect(server.socket_url()) as socket:
        socket.send(np.rint(heard * 32768).astype("<i2").tobytes())
        first = socket.recv()
        server.process.terminate()
        until(lambda: not server.is_ready())
        *steps, last = map(json.loads, [first, *(socket.recv() for _ in range(3))])
    text = "".join(step["new"] for step in steps)
    assert text == "".join(step.text for step in whole(local, heard, "de", vad=True))
    assert last["code"] == "shutting_down"
    assert server.process.wait(60) == 0 and not survivors(family, 20)
    files = [file for folder in logs for file in folder.rglob("*") if file.is_file()]
    words = " ".join(text.split()[:2]).encode()
    assert files and not any(words in file.read_bytes() for file in [*files, server.log])
    assert "Traceback" not in server.log.read_text()
