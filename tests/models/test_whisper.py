import pytest
import transformers as hf

from earvox import audio, samples
from earvox.blocks import cut
from earvox.corpora import read_corpora
from earvox.engine import DraftRequest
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
