import os
import random

import numpy as np
import pytest
import soundfile

from earvox import audio
from earvox.miniature.speech import speak
from earvox.records import AudioSource
from serving.servers import started
from support import EARVOX, free_port, miniature_adapter, translator_on


@pytest.fixture(scope="session")
def adapters(tmp_path_factory):
    """`same` hardly differs from the base model, and `other` does."""
    root = tmp_path_factory.mktemp("adapters")
    miniature_adapter(root / "same", strength=1e-6)
    miniature_adapter(root / "other", seed=3, strength=0.05, protocol="multi-turn", threshold=1)
    return root


@pytest.fixture(scope="package")
def server(adapters, wait_policy, tmp_path_factory):
    port = free_port()
    command = [
        *(*EARVOX, "serve", "--model", "miniature", "--port", port, "--policy", "local-agreement"),
        *("--adapter", f"{adapters / 'same'},odd={adapters / 'other'}"),
        *("--wait-policy", wait_policy),
        *("--max-replicas", 2, "--streams-per-replica", 8, "--max-streams", 40),
        *("--scale-down-seconds", 3, "--drain-seconds", 2),
    ]
    often = {
        f"RAY_SERVE_{part}_AUTOSCALING_METRIC_PUSH_INTERVAL_S": "1"
        for part in ("HANDLE", "REPLICA")
    }
    log = tmp_path_factory.mktemp("server") / "log"
    with started(command, port, log, env=os.environ | often) as running:
        yield running


@pytest.fixture(scope="session")
def local(transformers_engine):
    return translator_on(transformers_engine)


@pytest.fixture(scope="session")
def talk(tmp_path_factory):
    """Two sentences with a pause between them, as a file and as its samples."""
    rng, path = random.Random(70), tmp_path_factory.mktemp("talk") / "talk.wav"
    parts = [speak(rng, 2).samples, np.zeros(48_000), speak(rng, 1).samples]
    soundfile.write(path, np.concatenate(parts), 16_000)
    return path, audio.load(AudioSource(str(path)))
