"""`ray job submit` against a head node on loopback."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from earvox.miniature.speech import write_corpus
from support import ROOT, free_port, rows, survivors

RAY = str(Path(sys.executable).with_name("ray"))


@pytest.fixture
def dashboard():
    names = ["port", "dashboard-port", "dashboard-agent-listen-port", "ray-client-server-port"]
    ports = {name: free_port() for name in names}
    with tempfile.TemporaryDirectory() as scratch:  # A socket's path has to be short.
        command = [RAY, "start", "--head", "--block", "--node-ip-address=127.0.0.1"]
        command += [f"--{name}={port}" for name, port in ports.items()]
        head = psutil.Popen([*command, f"--temp-dir={scratch}"], stdout=subprocess.DEVNULL)
        address = f"http://127.0.0.1:{ports['dashboard-port']}"
        try:
            deadline = time.monotonic() + 120
            while subprocess.run(
                [RAY, "job", "list", "--address", address], capture_output=True
            ).returncode:
                assert head.poll() is None and time.monotonic() < deadline
                time.sleep(1)
            yield address
        finally:
            started = head.children(recursive=True)
            head.terminate()
            for survivor in survivors([head, *started], seconds=5):
                survivor.kill()


def test_a_submitted_job_joins_its_cluster(dashboard, tmp_path):
    manifest, out = write_corpus(tmp_path / "corpus", 6, seed=31), tmp_path / "out"
    job = [sys.executable, "jobs/synthesize.py", manifest, "--model", "miniature", "--to", "fr"]
    job += ["--replicas", "2", "--out", out]
    (tmp_path / "upload").mkdir()
    (tmp_path / "upload" / "jobs").symlink_to(ROOT / "jobs")
    submit = [RAY, "job", "submit", "--address", dashboard, "--working-dir", tmp_path / "upload"]
    done = subprocess.run([*submit, "--", *job], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(rows(out)) == 6
    actors = subprocess.run(
        [RAY, "list", "actors", "--address", dashboard], capture_output=True, text=True
    )
    assert actors.stdout.count("Map(_Replica)") == 2
