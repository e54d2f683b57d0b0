from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from huggingface_hub import constants

from earvox.comet import checkpoint
from earvox.errors import UserError

COMMIT = "c0" * 20


def model_folder(folder, content=b"weights", name="model.ckpt"):
    (folder / "checkpoints").mkdir(parents=True, exist_ok=True)
    (folder / "checkpoints" / name).write_bytes(content)
    (folder / "hparams.yaml").write_text("class_identifier: regression_metric\n")
    return folder


class Hub(BaseHTTPRequestHandler):
    """Gives team/comet, whose files hold their own names, and refuses the rest."""

    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        self.send_response(200 if self.path.startswith("/team/comet/") else 403)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", sha256(name.encode()).hexdigest())
        self.send_header("Content-Length", len(name))
        self.end_headers()
        return name

    def do_GET(self):
        self.wfile.write(self.do_HEAD().encode())


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_folder_and_its_file_are_one_checkpoint(tmp_path):
    weights = model_folder(tmp_path, name="epoch=2.ckpt") / "checkpoints" / "epoch=2.ckpt"
    by_folder, by_file = checkpoint.find(str(tmp_path)), checkpoint.find(str(weights))
    assert by_folder.revision == by_file.revision
    assert by_folder.fetch() == by_file.fetch() == weights


def test_new_weights_at_the_same_path_are_another_checkpoint(tmp_path):
    old, new = (
        checkpoint.find(str(model_folder(tmp_path, bytes(2**20) + e))) for e in (b"a", b"b")
    )
    assert old.revision != new.revision


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("./nowhere", "does not exist"),
        ("typo.ckpt", "does not exist"),
        ("a/b/c", "neither a path nor a hub name"),
        ("empty", "holds no checkpoints/model.ckpt"),
        ("empty/alone.ckpt", "hparams.yaml is missing"),
        ("team/gated", "did not give team/gated .HTTP 403"),
    ],
)
def test_what_cannot_be_had_is_named(name, message, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty" / "alone.ckpt").touch()
    with pytest.raises(UserError, match=message):
        checkpoint.find(name)


def test_a_hub_model_is_fetched_late_and_then_needs_no_hub(hub, tmp_path):
    found = checkpoint.find("team/comet")
    assert found.revision == COMMIT and not list(tmp_path.rglob("*.ckpt"))
    weights = found.fetch()
    assert (weights.parents[1] / "hparams.yaml").read_text() == "hparams.yaml"
    hub.shutdown()
    hub.server_close()
    assert checkpoint.find("team/comet").fetch() == weights
    with pytest.raises(UserError, match="ConnectError"):
        checkpoint.find("team/other")
