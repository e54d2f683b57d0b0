import os
import shutil
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from s3_server import Seaweed, settings
from support import require, speeches, translator_on, true_chain

# Nothing leaves the machine, and no test joins a developer's cluster.
os.environ.pop("RAY_ADDRESS", None)
os.environ |= {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    "AWS_EC2_METADATA_DISABLED": "true",
    # Two processes share the cores, so threads would mostly wait for each other.
    "GOMP_SPINCOUNT": "100",
    "OMP_NUM_THREADS": "1",
}
# These stay in one process, for their costly fixtures. vLLM's CPU build also has to start before
# the field's tools import numba.
TOGETHER = [
    ("cluster/", "test_s3.py"),
    ("decoding/", "engines/", "field/", "synthesis/", "jobs/test_train.py", "models/"),
    ("serving/", "waiting/"),
    ("comet/",),
    ("training/",),
]


def pytest_addoption(parser):
    parser.addoption("--all-failures", action="store_true", help="every failure on every job")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        path = item.path.relative_to(Path(__file__).parent).as_posix()
        group = next((paths[0] for paths in TOGETHER if path.startswith(paths)), path)
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def shared_data():
    """Real speech and corpus files, which are not ours to distribute."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs real corpus files in ../shared/data")
    return folder


def _load(model, name):
    from earvox.engines.loading import load_engine
    from earvox.models.checkpoint import find

    return load_engine(find(model), name)


@pytest.fixture(scope="session")
def transformers_engine():
    return _load("miniature", "transformers")


@pytest.fixture(scope="session")
def vllm_engine():
    require("vllm")
    return _load("miniature", "vllm")


@pytest.fixture(scope="session", params=["transformers", "vllm"])
def engine(request):
    """The miniature on each engine."""
    return request.getfixturevalue(f"{request.param}_engine")


@pytest.fixture(scope="session")
def whisper_transformers():
    return _load("openai/whisper-tiny", "transformers")


@pytest.fixture(scope="session")
def whisper_vllm():
    require("vllm")
    return _load("openai/whisper-tiny", "vllm")


@pytest.fixture(scope="session", params=["transformers", "vllm"])
def whisper(request):
    """whisper-tiny on each engine."""
    return request.getfixturevalue(f"whisper_{request.param}")


@pytest.fixture(scope="session")
def wait_policy(tmp_path_factory):
    """A policy in front of the miniature, briefly trained on true German times."""
    from functools import partial

    import numpy as np

    from earvox.learner.networks import NewPolicy
    from earvox.learner.optimizers import Plain
    from earvox.models.checkpoint import find
    from earvox.training import noises
    from earvox.training.plan import PolicyPlan
    from earvox.training.takes import roughened, take

    rng, plan = np.random.default_rng(0), PolicyPlan("small", 2.0, 250, 6, 3e-3, 8, 0)
    clean = [take(0, true_chain(s, "de"), s.samples) for s in speeches(60, seed=130, clauses=1)]
    networks = NewPolicy(find("miniature"), plan, ["en"], ["de"], "cpu")
    learner = networks.learner(partial(Plain, passes=1))
    for draws in np.arange(plan.updates * plan.batch_size).reshape(plan.updates, -1):
        own = (clean[draw % len(clean)]._replace(draw=draw) for draw in draws)
        added = int(rng.integers(80_000))
        learner.learn([[roughened(one, added, 2560, noises.generated, rng) for one in own]])
    networks.write(str(folder := tmp_path_factory.mktemp("waiting")), learner.weights())
    return folder


@pytest.fixture(scope="session")
def waiting(transformers_engine, wait_policy):
    return translator_on(transformers_engine, wait_policy=wait_policy)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS")
    with closing(Seaweed(tmp_path_factory.mktemp("s3"))) as server:
        server.start()
        yield server


@pytest.fixture
def aws(monkeypatch):
    """Sets the AWS variables of this process and its children."""
    from earvox import s3

    def forget():
        s3.client.cache_clear()
        s3.file_system.cache_clear()

    def use(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        forget()

    for name in [name for name in os.environ if name.startswith(("AWS_ENDPOINT", "AWS_PROFILE"))]:
        monkeypatch.delenv(name)
    yield use
    forget()


@pytest.fixture
def bucket(s3_server, aws):
    """An empty folder on a real S3 server."""
    aws(settings(s3_server.port))
    return f"s3://test/{uuid.uuid4().hex}"
