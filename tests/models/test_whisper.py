import math
from itertools import chain
from statistics import median

import numpy as np
import pytest
import transformers as hf

from earvox import audio, samples
from earvox.blocks import Block, cut
from earvox.corpora import read_corpora
from earvox.engine import DraftRequest, ProposalRequest
from earvox.engines.transformers_engine import TransformersEngine
from earvox.models.checkpoint import find
from earvox.prompts import Pair

NAME = "openai/whisper-tiny"


@pytest.mark.parametrize(
    ("pair", "language", "task"),
    [(Pair("en", "de"), "de", "transcribe"), (Pair("fr", "en"), "fr", "translate")],
)
def test_drafts_equal_stock_generate(whisper, pair, language, task):
    recordings = [audio.load(u.audio) for u in read_corpora([samples.MANIFEST])]
    model, processor = hf.WhisperForConditionalGeneration, hf.WhisperProcessor.from_pretrained(NAME)
    inputs = processor(recordings, sampling_rate=audio.RATE, return_tensors="pt")
    stock = model.from_pretrained(NAME).generate(
        **inputs, language=language, task=task, max_new_tokens=30
    )
    prompts = [whisper.prompter.single_turn(pair, cut(r), final=True) for r in recordings]
    drafts = whisper.draft([DraftRequest(prompt, 30) for prompt in prompts])
    ours = [whisper.prompter.vocabulary.text(draft.tokens) for draft in drafts]
    assert ours == processor.batch_decode(stock, skip_special_tokens=True)
    assert all(ours)


def test_a_sample_of_the_padding_moves_a_prefixs_margins_little_and_the_ends_not_at_all():
    families = [find("openai/whisper-base").family() for _ in range(2)]
    families[1].padding_stride, model = 1, families[0].load()
    sampled, whole = (TransformersEngine(family, model) for family in families)
    recordings = [cut(audio.load(u.audio)) for u in read_corpora([samples.MANIFEST])][:2]

    def moved(count, final):
        prompts = (
            whole.prompter.single_turn(Pair("en", "de"), r[:count], final=final) for r in recordings
        )
        requests = [ProposalRequest(prompt, 6, -math.inf) for prompt in prompts]
        pairs = zip(*(chain(*engine.propose(requests)) for engine in (sampled, whole)), strict=True)
        return median(abs(a.margin - b.margin) for a, b in pairs)

    assert 0 < moved(1, final=False) < 0.2
    assert moved(None, final=True) == 0
    window = [Block(np.resize(recordings[0][0].samples, 30 * audio.RATE))]
    request = ProposalRequest(whole.prompter.single_turn(Pair("en", "de"), window, final=False), 1)
    assert sampled.propose([request]) == whole.propose([request])
