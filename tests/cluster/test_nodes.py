"""Jobs and the service on several nodes, from S3."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
import yaml

from cluster.nodes import can_mount
from earvox import Translator, storage
from earvox.client import Client
from earvox.miniature.speech import write_corpus
from s3_server import SECRET
from support import ROOT, earvox, free_port, miniature_adapter, speeches, until, whole

SERVE = Path(sys.executable).with_name("serve")


def test_submitted_jobs_use_both_workers_and_store_no_secret(study, nodes):
    assert re.search(r"(\d+) chains from \1 inputs", study.synthesize.log)
    assert "2 cpu workers, ZeRO stage 2" in study.train.log
    assert len(study.sweep.result(study.sweep.reference)) >= 12
    listed = nodes.get("v0/actors?limit=1000")["data"]["result"]
    for kind in ("Replica", "RayTrainWorker"):
        assert len({a["node_id"] for a in listed["result"] if kind in a["class_name"]}) >= 2
    for job in (study.synthesize, study.train, study.sweep):
        assert SECRET not in job.log and "Traceback" not in job.log
        assert json.loads(storage.read(f"{job.reference}/run.json"))["complete"]
        assert not any(SECRET.encode() in storage.read(f) for f in storage.files(job.reference))
    assert b"chrF" in storage.read(f"{study.sweep.reference}/report.html")


def test_a_deployed_service_takes_its_adapter_from_s3(study, nodes, tmp_path):
    config, port = yaml.safe_load((ROOT / "serve/cpu.yaml").read_text()), free_port()
    config["applications"][0]["args"] = {"adapter": study.train.reference, "port": port}
    (tmp_path / "serve.yaml").write_text(yaml.safe_dump(config))

    def serve(*arguments):
        nodes.run(SERVE, *arguments, "--address", nodes.dashboard)

    def is_running():
        apps = nodes.get("serve/applications/")
        (app,) = apps["applications"].values()
        assert app["status"] != "DEPLOY_FAILED", app["message"]
        return app["status"] == "RUNNING"

    serve("deploy", tmp_path / "serve.yaml")
    try:
        until(is_running, 300)
        assert nodes.actors(":Decoder") and not nodes.actors(":Gateway")
        samples = speeches(1, seed=32)[0].samples
        steps = list(Client(f"http://127.0.0.1:{port}").translate([samples], "de"))
    finally:
        serve("shutdown", "--yes")
    expected = whole(Translator(adapter=study.train.reference), samples, "de", vad=True)
    assert [step.text for step in steps] == [step.text for step in expected]
    assert any(step.text for step in steps)


@pytest.mark.parametrize("unseen", ["corpus", "adapter", "output", "recording"])
def test_a_path_that_the_workers_cannot_see_is_refused(study, nodes, bucket, tmp_path, unseen):
    if not can_mount():
        pytest.skip("needs mount namespaces")
    path, model = nodes.private / unseen, ["--model", "miniature", "--to", "de", "--out", bucket]
    manifest = write_corpus(path if unseen == "corpus" else tmp_path, 3, seed=33)
    command = ["synthesize", manifest, *model]
    if unseen == "adapter":
        miniature_adapter(path)
        command = ["sweep", manifest, "--adapter", path, *model]
    elif unseen == "output":
        command = ["train", study.synthesize.reference, "--out", path]
    elif unseen == "recording":  # One in the middle, which the first look passes over.
        path.write_bytes((tmp_path / "mini-33-00001.wav").read_bytes())
        manifest.write_text(manifest.read_text().replace("mini-33-00001.wav", str(path)))
    done = earvox(*command, status=2, env=os.environ | nodes.joining)
    line = done.stderr.splitlines()[-1]
    assert str(path) in line and "workers cannot see it" in line
