"""The learned, fixed and alignatt policies in the session loop."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
import transformers as hf

from earvox import Translator, audio, samples
from earvox.blocks import Block
from earvox.decoding import judging
from earvox.engine import ProposalRequest, ScoreRequest, Verdict
from earvox.errors import UserError
from earvox.prompts import Pair, Path
from earvox.records import AudioSource
from scripted import CLOSE, following
from support import miniature_adapter, speeches, translator_on, whole

WORDS = [f" w{n}" for n in range(30)]
SILENCE = np.zeros(7 * 16_000, np.float32)


def scripted(wait_policy, due, silent=0):
    """The model would say everything at once, and the policy allows `due[blocks]` tokens."""
    engine = following(dict.fromkeys(range(1, 5), WORDS))
    translator = translator_on(engine, wait_policy=wait_policy)

    def waiter(requests):
        own = [(Path.of(prompt), len(tokens)) for prompt, tokens in requests]
        return [
            Verdict(
                [due[len(path.blocks)] - len(path.tokens) - at - 0.5 for at in range(count)],
                path.blocks[-1].samples[0] < silent,
            )
            for path, count in own
        ]

    translator.waiter = waiter
    return translator


def counts(steps):
    return [len(step.text.split()) for step in steps]


@pytest.mark.parametrize("window", [1, 3, 8, 100])
def test_the_window_changes_nothing_and_a_wait_asks_no_draft(wait_policy, window):
    translator = scripted(wait_policy, {1: 0, 2: 8, 3: 20})
    with patch.object(judging, "WINDOW", window):
        assert counts(whole(translator, SILENCE, "de")) == [0, 8, 12, 10]
    assert (
        min(sum(isinstance(i, Block) for i in r.prompt) for r in translator.engine.proposals) == 2
    )


def test_thresholds_that_share_a_draft_get_what_they_get_alone(wait_policy):
    translator = scripted(wait_policy, {1: 2, 2: 8, 3: 20})
    streams = [translator.session("de", value=value, vad=False) for value in (-2, 0, 4)]
    found = translator.push(dict.fromkeys(streams, SILENCE))
    assert [counts(found[stream]) for stream in streams] == [[4, 6, 12], [2, 6, 12], [0, 4, 12]]


def test_blocks_before_speech_stay_out_of_the_history(wait_policy):
    translator = scripted(wait_policy, {1: 3, 2: 5}, silent=0.5)
    assert counts(whole(translator, SILENCE, "de")) == [0] * 4 and not translator.engine.proposals
    doubted = scripted(wait_policy, dict.fromkeys(range(5), 0), silent=0.5)
    assert counts(whole(doubted, np.append(np.float32(1), SILENCE), "de")) == [0] * 4
    heard = np.concatenate([SILENCE[:64_000], SILENCE[:48_000] + 1])
    assert counts(whole(translator, heard, "de")) == [0, 0, 3, 27]


@pytest.mark.parametrize(("wait", "written"), [(0, [6, 5, 5]), (2, [1, 5, 5]), (4.5, [0, 0, 4])])
def test_a_fixed_cadence_writes_even_where_the_model_would_stop(wait, written):
    engine = following({n: [{CLOSE: 0.9, word: 0.1} for word in WORDS] for n in range(1, 5)})
    steps = whole(translator_on(engine), SILENCE, "fr", policy="fixed", value=wait)
    assert counts(steps)[:3] == written


def test_a_trained_policy_keeps_silence_from_the_decoder_and_lets_speech_through(waiting):
    (speech,), engine = speeches(1, seed=160, clauses=2), waiting.engine
    heard = np.pad(speech.samples, (8 * 16_000, 0))
    with patch.object(engine, "propose", wraps=engine.propose) as propose:
        assert not "".join(step.text for step in whole(waiting, heard[: 8 * 16_000], "de"))
        assert not propose.called
    steps = whole(waiting, heard, "de")
    assert [s.text for s in steps[4:]] == [s.text for s in whole(waiting, speech.samples, "de")]
    assert any(step.text for step in steps[:-1])


def test_behind_an_adapter_the_value_is_its_confidence_threshold(wait_policy, tmp_path):
    miniature_adapter(tmp_path, strength=1e-6, threshold=3)
    translator = Translator(adapter=tmp_path, wait_policy=wait_policy)
    translator.waiter = lambda requests: [Verdict([-2.0] * len(r.tokens)) for r in requests]
    assert translator.session("de").setup.point.value == 3
    heard = speeches(1, seed=161, clauses=2)[0].samples
    assert whole(translator, heard, "de") == whole(translator, heard, "de", policy="confidence")


def test_policies_that_cannot_run_are_refused(wait_policy, whisper_transformers):
    with pytest.raises(UserError, match="was trained for miniature"):
        Translator("openai/whisper-tiny", wait_policy=wait_policy)
    for translator, to, policy, cause in [
        (Translator("miniature"), "de", "learned", "add --wait-policy"),
        (Translator("miniature"), "de", "alignatt", "cannot use the alignatt"),
        (Translator(wait_policy=wait_policy), "fr", None, "not en into fr"),
        (Translator("openai/whisper-tiny", engine="vllm"), "de", "alignatt", "transformers"),
    ]:
        with pytest.raises(UserError, match=cause):
            translator.session(to, policy=policy)


def test_whispers_attention_is_that_of_its_alignment_heads_in_transformers(whisper_transformers):
    engine, name = whisper_transformers, "openai/whisper-tiny"
    heard = audio.load(AudioSource(str(samples.MANIFEST.with_name("sample-berlin.ogg"))))
    prompt = engine.prompter.single_turn(Pair("en", "de"), [Block(heard)], final=True)
    tokens = tuple(c.token for c in engine.propose([ProposalRequest(prompt, 12)])[0])
    model = hf.WhisperForConditionalGeneration.from_pretrained(name, attn_implementation="eager")
    mel = hf.WhisperFeatureExtractor()(heard, sampling_rate=16_000, return_tensors="pt")
    ids = torch.tensor([prompt[1:] + tokens[:-1]])
    looks = model(**mel, decoder_input_ids=ids, output_attentions=True).cross_attentions
    looked = sum(looks[layer][0, head] for layer, head in model.generation_config.alignment_heads)
    frames = round(len(heard) / 320)
    expected = frames - 1 - looked[-len(tokens) :, :frames].argmax(1)
    assert engine.attention_lags([ScoreRequest(prompt, tokens)]) == [expected.tolist()]
    translator = translator_on(engine, name)
    bold, shy = (whole(translator, heard, "de", policy="alignatt", value=v) for v in (4, 200))
    assert bold[0].text and not shy[0].text
