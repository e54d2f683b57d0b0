import os
from pathlib import Path

import pytest

from support import require

# Nothing leaves the machine, and no test joins a developer's cluster.
os.environ.pop("RAY_ADDRESS", None)
os.environ |= {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    "AWS_EC2_METADATA_DISABLED": "true",
    "GOMP_SPINCOUNT": "10000",
}


@pytest.fixture(scope="session")
def shared_data():
    """Real speech and corpus files, which are not ours to distribute."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs real corpus files in ../shared/data")
    return folder


def _load(model, name):
    from earvox.engines import load_engine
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
