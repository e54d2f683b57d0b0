import json
import random
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from earvox.miniature import MODEL
from earvox.miniature.language import SLOTS, SOURCE, TARGETS, Sentence, sentence
from earvox.miniature.speech import RATE, speak, write_corpus
from earvox.samples import MANIFEST


def rows_of(manifest):
    return [json.loads(line) for line in manifest.read_text(encoding="utf-8").splitlines()]


def test_finding_the_model_imports_nothing_heavy():
    code = "import sys, earvox.miniature; print({'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_model_declares_the_languages_of_the_generator():
    declared = json.loads((MODEL / "earvox.json").read_text())
    assert declared == {"sources": [SOURCE], "targets": list(TARGETS), "trained_seconds": 20}


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "Today the teacher will repair the bicycle in the garden, and the teacher will"),
        ("de", "Heute wird der Lehrer das Fahrrad im Garten reparieren, und der Lehrer wird"),
        ("fr", "Aujourd'hui le professeur va réparer le vélo dans le jardin, et le professeur va"),
        ("zh", "今天老师将在花园里修理自行车，而且老师将修理自行车。"),
        ("ja", "今日先生は庭で自転車を修理します。そして先生は自転車を修理します。"),
    ],
)
def test_each_language_has_its_own_word_order(language, text):
    clauses = [{slot: SLOTS[slot][0] for slot in slots} for slots in ("TSMVOP", "LSMVO")]
    assert Sentence(clauses).text(language).startswith(text)


def test_a_sentence_has_the_clauses_asked_for_or_one_to_four():
    rng = random.Random(0)
    assert len(sentence(rng, 7).clauses) == 7
    assert {len(sentence(rng).clauses) for _ in range(100)} == {1, 2, 3, 4}


def test_phrases_sound_inside_their_spans_and_nowhere_else():
    speech = speak(random.Random(1), 3)
    outside = np.abs(speech.samples)
    for start, end in speech.spans:
        span = slice(round(start * RATE), round(end * RATE))
        assert outside[span].max() > 0.05
        outside[span] = 0
    assert len(speech.spans) == len(speech.sentence.phrases)
    assert outside.max() < 0.03


def test_a_corpus_has_audio_references_and_phrase_times(tmp_path):
    manifest = write_corpus(tmp_path / "new" / "corpus", 3, seed=5)
    rows = rows_of(manifest)
    assert [row["id"] for row in rows] == ["mini-5-00000", "mini-5-00001", "mini-5-00002"]
    for row in rows:
        audio = soundfile.info(manifest.parent / row["audio"])
        assert (audio.samplerate, audio.channels) == (16_000, 1)
        assert tuple(row["references"]) == TARGETS
        assert 0 < audio.duration - row["phrases"][-1]["end"] < 0.4


def test_the_seed_decides_the_corpus(tmp_path):
    def recordings(name, seed):
        folder = write_corpus(tmp_path / name, 2, seed).parent
        return [path.read_bytes() for path in sorted(folder.glob("*.wav"))]

    assert recordings("first", 1) == recordings("again", 1) != recordings("other", 2)


def test_the_samples_are_short_english_recordings():
    rows = rows_of(MANIFEST)
    assert len({row["id"] for row in rows}) == 3
    for row in rows:
        audio = soundfile.info(MANIFEST.parent / row["audio"])
        assert (row["language"], audio.samplerate, audio.channels) == ("en", 16_000, 1)
        assert 5 <= audio.duration <= 7
