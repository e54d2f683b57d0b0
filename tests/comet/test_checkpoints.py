import socket

import pytest
from huggingface_hub import constants

from earvox.comet import checkpoint
from earvox.errors import UserError


def model_folder(folder, content=b"weights", name="model.ckpt"):
    (folder / "checkpoints").mkdir(parents=True, exist_ok=True)
    (folder / "checkpoints" / name).write_bytes(content)
    (folder / "hparams.yaml").write_text("class_identifier: regression_metric\n")
    return folder


@pytest.fixture
def hub_cache(monkeypatch, tmp_path):
    """An empty cache, and a hub that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        yield tmp_path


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
        ("team/comet", "the model hub did not give team/comet"),
    ],
)
def test_what_cannot_be_had_is_named(name, message, hub_cache, monkeypatch):
    monkeypatch.chdir(hub_cache)
    (hub_cache / "empty").mkdir()
    (hub_cache / "empty" / "alone.ckpt").touch()
    with pytest.raises(UserError, match=message):
        checkpoint.find(name)


def test_a_model_fetched_earlier_needs_no_hub(hub_cache):
    repository, commit = hub_cache / "models--team--comet", "c0" * 20
    snapshot = model_folder(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    found = checkpoint.find("team/comet")
    assert (found.revision, found.fetch()) == (commit, snapshot / checkpoint.WEIGHTS)
