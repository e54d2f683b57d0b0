"""`serve run` on the shipped config, on vLLM, with an API key."""

import json
import os
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest
import yaml
from websockets import InvalidStatus
from websockets.sync.client import connect

from earvox.client import Client, ServiceError
from earvox.serving.settings import ServeSettings
from serving.browser import browser_page
from serving.servers import started
from support import ROOT, free_port, refusal, require, whole

KEY = "a/long(enough)+key="


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    require("vllm")
    folder, port = tmp_path_factory.mktemp("config"), free_port()
    config = yaml.safe_load((ROOT / "serve" / "cpu.yaml").read_text())
    ours = {"model": "miniature", "engine": "vllm", "port": port, "idle_seconds": 3, "to": "de"}
    config["applications"][0]["args"] |= ours
    (folder / "serve.yaml").write_text(yaml.safe_dump(config))
    command = [Path(sys.executable).with_name("serve"), "run", folder / "serve.yaml"]
    environment = os.environ | {"EARVOX_API_KEY": KEY, "RAY_ADDRESS": "local"}
    with started(command, port, folder / "log", env=environment) as server:
        yield server


def test_the_key_opens_each_route_and_vllm_gives_the_same_steps(guarded, local, talk):
    steps = list(Client(guarded.url, KEY).translate([talk[1]], "de"))
    assert steps == whole(local, talk[1], "de", vad=True)
    with pytest.raises(ServiceError, match="key"):
        list(Client(guarded.url, "another").translate([talk[1]], "de"))
    with pytest.raises(InvalidStatus, match="401"):
        connect(guarded.socket_url("realtime/translations"))
    assert httpx.post(f"{guarded.url}/v1/audio/translations").status_code == 401
    assert httpx.get(f"{guarded.url}/metrics").status_code == 401
    assert httpx.get(f"{guarded.url}/metrics", auth=("any", KEY)).is_success
    assert KEY not in guarded.log.read_text()


def test_a_silent_client_gets_its_text_and_is_sent_away(guarded, talk):
    headers = {"Authorization": f"Bearer {KEY}"}
    with connect(guarded.socket_url(query=""), additional_headers=headers) as socket:
        socket.send(np.rint(talk[1][:30_000] * 32768).astype("<i2").tobytes())
        step, error = json.loads(socket.recv(60)), json.loads(socket.recv(60))
    assert step["new"] and error["code"] == "idle_timeout"


def test_the_page_asks_for_the_key(guarded, talk):
    with browser_page(talk[0]) as page:
        page.goto(guarded.url)
        page.fill("#key", KEY)
        page.keyboard.press("Enter")
        page.click("#microphone")
        page.wait_for_selector("#captions p")
        assert page.is_hidden("#key")


def test_the_shipped_configs_are_valid():
    from ray.serve.schema import ServeDeploySchema

    configs = [yaml.safe_load(path.read_text()) for path in (ROOT / "serve").glob("*.yaml")]
    applications = [a for c in configs for a in ServeDeploySchema(**c).applications]
    assert [ServeSettings(**application.args).port for application in applications] == [8000] * 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--host", "0.0.0.0"], "EARVOX_API_KEY"),
        (["--policy", "guess"], "no policy"),
        (["--to", "ko"], "Korean"),
        (["--min-replicas", "3", "--max-replicas", "2"], "above"),
    ],
)
def test_mistakes_get_one_line(capsys, monkeypatch, options, cause):
    monkeypatch.delenv("EARVOX_API_KEY", raising=False)
    assert cause in refusal(
        capsys, "serve", "--model", "miniature", "--port", free_port(), *options
    )
