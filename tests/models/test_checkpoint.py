import json
import shutil

import pytest

from earvox.errors import UserError
from earvox.miniature import MODEL
from earvox.models.checkpoint import OMNI, WHISPER, default_model, find
from earvox.prompts import Pair


def test_the_default_is_omni_only_where_a_gpu_holds_it():
    assert [default_model(gib * 2**30) for gib in (0, 16, 40)] == [WHISPER, WHISPER, OMNI]


def test_a_folder_keeps_its_revision_when_copied_but_not_when_changed(tmp_path):
    copy = shutil.copytree(MODEL, tmp_path / "copy")
    assert find(str(copy)).revision == find("miniature").revision
    weights = bytearray((copy / "model.safetensors").read_bytes())
    weights[-1000] ^= 1
    (copy / "model.safetensors").write_bytes(weights)
    assert find(str(copy)).revision != find("miniature").revision


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("de", "en", None),
        ("en", "ja", None),
        ("de", "fr", "only from or into English"),
        ("en", "en", "already"),
        ("en", "zu", "does not write Zulu"),
    ],
)
def test_whisper_translates_only_from_or_into_english(source, target, cause):
    refusal = find("openai/whisper-tiny").abilities.refusal(Pair(source, target))
    assert refusal is None if cause is None else cause in refusal


@pytest.mark.parametrize(
    ("config", "generation", "cause"),
    [
        ({"model_type": "bert"}, {}, "is a bert model"),
        ({"model_type": "whisper"}, {"is_multilingual": False}, "lists no languages"),
        (
            {"model_type": "whisper", "decoder_layers": 4, "encoder_layers": 32},
            {"lang_to_id": {"<|en|>": 1}},
            "transcribe only",
        ),
    ],
)
def test_models_that_cannot_translate_are_refused(tmp_path, config, generation, cause):
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "generation_config.json").write_text(json.dumps(generation))
    (tmp_path / "model.safetensors").write_bytes(b"0")
    with pytest.raises(UserError, match=cause):
        find(str(tmp_path))
