"""Whatever befalls a job in the middle, its result is that of an undisturbed run.

`-n0 -s --all-failures` tries every failure on every job, and prints what came of each.
"""

import json
import signal
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
import torch

from cluster.nodes import can_mount, with_own_disk
from cluster.runs import Run
from earvox import storage
from support import survivors, until


def victim(nodes, job):
    until(lambda: nodes.actors(job.actor))
    return max(nodes.actors(job.actor), key=lambda pair: pair[1].cpu_times().user)


def actor_killed(run, job, nodes, s3):
    victim(nodes, job)[1].kill()


def out_of_memory(run, job, nodes, s3):
    (process := victim(nodes, job)[1]).send_signal(signal.SIGUSR2)  # See site/.
    assert not survivors([process], 60)


def node_killed(run, job, nodes, s3):
    nodes.lose(victim(nodes, job)[0])


def s3_stopped_briefly(run, job, nodes, s3):
    with s3.stopped():
        time.sleep(3)


def s3_stopped_for_long(run, job, nodes, s3):
    with s3.stopped():
        until(run.has_stopped, 900)


def second_run(run, job, nodes, s3):
    run.process.suspend()  # so that it does not finish while the other one starts
    other = subprocess.Popen(run.command, env=run.environment, stderr=subprocess.PIPE, text=True)
    try:
        assert "is locked" in other.stderr.readline()
    finally:
        run.process.resume()
    assert "another run is writing" in other.communicate(timeout=60)[1] and other.returncode == 2


def driver_killed(run, job, nodes, s3):
    done = run.done()
    run.close()
    run.start()
    assert run.advance(1) and "Encoding" not in run.output, run.output
    if job.unit == "updates":  # It does not begin again.
        assert done - 2 * job.stride <= min(filter(None, run.counts()))


QUICK = [node_killed, driver_killed]
ALL = [
    *(actor_killed, out_of_memory, second_run, s3_stopped_briefly),
    *(node_killed, s3_stopped_for_long, driver_killed),
]


def chosen(request, name, quick):
    if not (quick or request.config.getoption("all_failures")):
        pytest.skip("needs --all-failures")
    return getattr(request.getfixturevalue("study"), name)


def check_same(job, out):
    if job.unit == "updates":  # Sums over other numbers of workers round differently.
        torch.testing.assert_close(job.result(out), job.result(job.reference), atol=5e-4, rtol=0)
    else:
        assert job.result(out) == job.result(job.reference)
    assert storage.read(f"{out}/rejected.jsonl") == b""


def test_three_failures_at_once_change_no_row(study, nodes, s3_server, bucket):
    job = study.synthesize
    nodes.restore()
    with closing(Run([*job.arguments, "--out", bucket], job.unit, nodes.joining)) as run:
        assert run.advance(1), run.output
        node, starved = victim(nodes, job)
        starved.send_signal(signal.SIGUSR2)
        nodes.lose(next(other for other in nodes.workers if other is not node))
        s3_stopped_briefly(run, job, nodes, s3_server)
        assert run.wait() == 0 and "A worker failed" in run.output, run.output
    check_same(job, bucket)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", ["synthesize", "train", "sweep"])
def test_failures_change_no_result(request, name, nodes, s3_server, bucket):
    job = chosen(request, name, name == "train")
    nodes.restore()
    run = Run([*job.arguments, "--out", bucket], job.unit, nodes.joining)
    with closing(run):
        assert run.advance(job.stride), run.output
        for failure in ALL if request.config.getoption("all_failures") else QUICK:
            started, outcome = time.monotonic(), "goes on"
            failure(run, job, nodes, s3_server)
            if not run.advance(job.stride):
                assert failure is s3_stopped_for_long and "resumes" in run.message(), run.output
                outcome = f"stops ({run.message()}), and resumes"
                run.start()
                assert run.advance(job.stride), run.output
            print(f"\n{name}, {failure.__name__}: {outcome}; {time.monotonic() - started:.0f} s")
        assert run.wait() == 0, run.output
    check_same(job, bucket)
    record = json.loads(storage.read(f"{bucket}/run.json"))
    assert record["complete"] and record["counts"]["rejected"] == 0


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", ["synthesize", "train", "sweep"])
def test_a_full_disk_stops_a_job_and_loses_nothing(request, name, tmp_path_factory, bucket):
    if not can_mount():
        pytest.skip("needs mount namespaces")
    job, disk = chosen(request, name, name == "synthesize"), tmp_path_factory.mktemp("disk")
    holding = [*with_own_disk(disk, 256), "sh", "-c", "echo; cat"]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        seen = Path(f"/proc/{holder.pid}/root{disk}")
        inside = [
            "nsenter",
            f"--target={holder.pid}",
            "--user",
            "--mount",
            "--preserve-credentials",
        ]
        with closing(Run([*job.arguments, "--out", disk / "out"], job.unit, {}, inside)) as run:
            assert run.advance(job.stride), run.output
            with (seen / "filler").open("wb", 0) as filler, pytest.raises(OSError, match="space"):
                while True:
                    filler.write(bytes(2**22))
            assert "No space left" in run.message() and "resumes" in run.message()
            print(f"\n{name}, disk full: stops ({run.message()}), and resumes")
            (seen / "filler").unlink()
            run.start()
            assert run.wait() == 0, run.output
        check_same(job, str(seen / "out"))


def test_a_job_waits_for_a_cluster_that_has_no_workers_yet(request, nodes, bucket):
    job = chosen(request, "synthesize", quick=False)
    for node in list(nodes.workers):
        nodes.lose(node)
    until(lambda: nodes.alive() == 1)
    with closing(Run([*job.arguments, "--out", bucket], job.unit, nodes.joining)) as run:
        until(lambda: "No node has a CPU; waiting for one." in run.output)
        nodes.restore()
        assert run.wait() == 0, run.output
    check_same(job, bucket)
