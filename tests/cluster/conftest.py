"""Synthesis, training and a sweep, each submitted to three nodes with everything on S3."""

from dataclasses import dataclass
from functools import cached_property

import pytest
import safetensors.torch

from cluster.nodes import started
from earvox import storage
from earvox.miniature.speech import write_corpus
from earvox.runs.folder import RunFolder
from s3_server import settings
from support import require

HOME = "s3://test/a study 研究"


@dataclass
class Job:
    arguments: list
    actor: str  # in the title of a worker's process
    unit: str
    stride: int  # of progress, between failures
    reference: str  # the folder of an undisturbed run
    log: str = ""

    def result(self, out):
        if self.unit == "updates":
            files = [f for f in storage.files(f"{out}/training") if "/candidates/" in f]
            last = max(file for file in files if file.endswith(".safetensors"))
            return safetensors.torch.load(storage.read(last))
        rows = [row for table in RunFolder(out).tables() for row in table.to_pylist()]
        return sorted(ascii(row | {"compute_seconds": None}) for row in rows)


class Study:
    """Each job is submitted when it is first asked for."""

    def __init__(self, nodes, folder, length):
        self._nodes, self._length = nodes, length
        for file in write_corpus(folder, 40 if length == 1 else 400, seed=31).parent.iterdir():
            storage.write(f"{HOME}/corpus/{file.name}", file.read_bytes())

    def _submit(self, actor, unit, stride, *arguments):
        job = Job(list(arguments), actor, unit, stride, f"{HOME}/{arguments[0]}")
        self._nodes.restore()
        job.log = self._nodes.submit(*arguments, "--out", job.reference)
        return job

    @cached_property
    def synthesize(self):
        options = ["--model", "miniature", "--to", "de", "--batch-size", 1]
        return self._submit("MapWorker", "utterances", 5, "synthesize", f"{HOME}/corpus", *options)

    @cached_property
    def train(self):
        options = ["--updates", 24 if self._length == 1 else 120, "--batch-size", 3, "--rank", 8]
        options += ["--candidates", 1, "--checkpoint-every", 3]
        options += ["--features", f"{HOME}/features"] * (self._length == 1)
        chains = self.synthesize.reference
        return self._submit("RayTrainWorker", "updates", 4, "train", chains, *options)

    @cached_property
    def sweep(self):
        options = ["--adapter", self.train.reference, "--allow-trained-on", "--to", "de"]
        options += ["--values=0,2", "--no-comet", "--batch-size", 1]
        options += ["--limit", 6 if self._length == 1 else 200]
        return self._submit("MapWorker", "utterances", 5, "sweep", f"{HOME}/corpus", *options)


@pytest.fixture(scope="package")
def nodes(s3_server):
    with started(settings(s3_server.port)) as running:
        yield running


@pytest.fixture
def study(request, nodes, bucket, tmp_path):
    require("deepspeed")
    if not hasattr(nodes, "study"):  # `bucket`, which it needs, lasts for one test.
        nodes.study = Study(nodes, tmp_path, 4 if request.config.getoption("all_failures") else 1)
    return nodes.study
