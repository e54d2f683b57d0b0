import random

import numpy as np
import pytest

from earvox.audio import RATE
from earvox.synthesis.chains import synthesize
from scripted import CLOSE, ScriptedEngine, following
from support import speeches, tasks

MARGINS = [0.0, 0.2, 0.5]
both_methods = pytest.mark.parametrize("method", ["shared", "literal"])


def texts(engine, language, blocks, method, margins=(0.0,)):
    work = tasks([np.zeros(2 * RATE * blocks, np.float32)], [language])
    chains = synthesize(engine, work, margins, method).chains
    return [[step.text for step in chain.steps] for chain in chains]


@both_methods
@pytest.mark.parametrize(
    ("language", "partial", "anchor", "committed"),
    [
        ("de", ["Das", " Haus", "tür"], ["Das", " Haus", " brennt"], "Das"),
        ("de", ["Das", " Haus", " ist"], ["Das", " Haus", " brennt"], "Das Haus"),
        ("de", ["Das", " Haus"], ["Das", " Haus", "tür", " da"], "Das"),
        (
            "de",
            ["Das", " Ha", "us", " br", "ennt", " nie"],
            ["Das", " Haus", " brennt", " da"],
            "Das Haus brennt",
        ),
        ("de", ["\n", "Das", "  ", "Haus", "\n", "x"], ["Das", " Haus", " da"], "Das Haus"),
        ("de", ["Das", " Haus", " da", " drüben"], ["Das", " Haus", " da"], "Das Haus da"),
        ("de", ["Das", " Haus", " da", "bei"], ["Das", " Haus", " da"], "Das Haus"),
        ("fr", ["Oui", b"\xc2", b"\xa0", "!", " a"], ["Oui", " !", " b"], "Oui !"),
        ("zh", ["我们的"], ["我们", "是"], "我们"),
        ("zh", ["你", b"\xe5\xa5", b"\xb9"], ["你", b"\xe5\xa5", b"\xbd", "吗"], "你"),
        ("zh", ["你", b"\xe5\xa5"], ["你", "好", "吗"], "你"),
        ("th", ["ก", "น", "ะ"], ["ก", "น", "ี", "้"], "ก"),
        ("de", [], ["Ja"], ""),
    ],
)
def test_agreement_is_counted_in_whole_units(method, language, partial, anchor, committed):
    ((first, rest),) = texts(following({1: partial, 2: anchor}), language, 2, method)
    assert first == committed
    whole = b"".join(p if isinstance(p, bytes) else p.encode() for p in anchor).decode()
    assert first + rest == whole


@both_methods
def test_each_margin_goes_on_from_its_own_break(method):
    partial = ["a", {" x": 0.5, " b": 0.4}, {CLOSE: 0.7, " c": 0.3}, {" y": 0.9, " d": 0.1}]
    engine = following({1: partial, 2: ["a", " b", " c", " d"]})
    found = texts(engine, "de", 2, method, MARGINS)
    assert found == [["a", " b c d"], ["a b", " c d"], ["a b c", " d"]]


@both_methods
def test_the_margin_ends_with_the_first_other_token(method):
    engine = following({1: ["A", "b", {" x": 0.5, " c": 0.45}], 2: ["Ab", {" c": 1.0}, " d"]})
    assert texts(engine, "de", 2, method, [0.5]) == [["Ab", " c d"]]


@both_methods
def test_commitments_never_shrink(method):
    engine = following({1: ["a", " b"], 2: ["x"], 3: ["a", " b", " c"], 4: ["a", " b", " c", " d"]})
    assert texts(engine, "de", 4, method) == [["a b", "", " c", " d"]]


@both_methods
def test_an_invitation_is_cut_from_every_commitment(method):
    said = ["今天", "下雨", "。", "如果", "还有其他音频需要翻译", "，", "随时告诉我", "。"]
    assert texts(following({1: said, 2: said}), "zh", 2, method) == [["今天下雨。", ""]]


@both_methods
@pytest.mark.parametrize("endless", [True, False])
def test_runaway_and_empty_anchors_are_quarantined(method, endless):
    engine = ScriptedEngine([" la"], lambda *_: {" la" if endless else CLOSE: 1.0})
    result = synthesize(engine, tasks([np.zeros(4 * RATE, np.float32)], ["de"]), [0.0], method)
    assert result.chains == []
    assert result.rejections[0].reason.startswith("quarantined")
    assert result.audit[0].quarantine


@pytest.mark.parametrize("language", ["de", "zh"])
def test_shared_equals_literal_where_tokens_overlap_in_every_way(language):
    """Random models spell one text in several ways, and stray from it at random."""
    text = "ab 好a é 你好 ba b".encode()
    pieces = [text[i:j] for i in range(len(text)) for j in range(i + 1, min(i + 4, len(text) + 1))]
    pieces += [b"\n", b"\xcc", b"\x81"]
    early_commitments = 0
    for seed in range(150):

        def model(heard, final, written, seed=seed):
            rng, said = random.Random(repr((seed, heard, written))), b"".join(written)
            fitting = [p for p in pieces if text.startswith(said + p)] or [CLOSE]
            chances = {rng.choice(fitting): rng.random() for _ in range(3)}
            if not final and rng.random() < 0.3:
                chances[rng.choice([CLOSE, *pieces])] = rng.random()
            return {p: chance / sum(chances.values()) for p, chance in chances.items()}

        shared, literal = (
            texts(ScriptedEngine(pieces, model), language, 4, method, MARGINS)
            for method in ("shared", "literal")
        )
        assert shared == literal, seed
        early_commitments += any(steps[0] for steps in shared)
    assert early_commitments > 50


@pytest.fixture(scope="module")
def fresh():
    return tasks([speech.samples for speech in speeches(200, seed=2027)], ["de", "zh"])


@pytest.fixture(scope="module")
def expected(transformers_engine, fresh):
    return synthesize(transformers_engine, fresh, MARGINS, "shared")


@both_methods
def test_both_methods_and_both_engines_give_the_same_chains(engine, method, fresh, expected):
    assert len(expected.chains) > 1150
    own = fresh if method == "shared" else fresh[:120]  # The literal method is slow.
    ids = {task.utterance.id for task in own}
    found = synthesize(engine, own, MARGINS, method)
    assert found.chains == [chain for chain in expected.chains if chain.utterance.id in ids]
    assert found == (expected if own is fresh else synthesize(engine, own, MARGINS, "shared"))


def test_margins_matter_and_chains_commit_early(expected):
    steps = {m: [c.steps for c in expected.chains if c.margin == m] for m in MARGINS}
    assert steps[0.0] != steps[0.2] != steps[0.5]
    assert sum(bool(chain[0].text) for chain in steps[0.0]) > 300


def test_a_chain_is_the_same_alone_and_in_a_batch(engine, fresh, expected):
    for task in fresh[:4]:
        (alone,) = synthesize(engine, [task], [0.2]).chains
        assert alone in expected.chains


def test_anchors_are_the_true_translations(transformers_engine):
    spoken = speeches(20, seed=3, clauses=2)
    chains = synthesize(transformers_engine, tasks([s.samples for s in spoken], ["ja"]), [0]).chains
    assert sum(c.text == s.sentence.text("ja") for c, s in zip(chains, spoken, strict=True)) >= 18


def test_very_short_and_odd_blocks_do_not_fail_their_batch(engine):
    (speech,) = speeches(1, seed=4, clauses=2)
    lengths = [640, 8000, 31_999, 32_000, 32_001, 38_400, 39_999, 40_000]
    result = synthesize(engine, tasks([speech.samples[:n] for n in lengths], ["de"]), [0])
    assert len(result.chains) + len(result.rejections) == len(lengths)
    for chain in result.chains:
        length = lengths[int(chain.utterance.id)]
        assert chain.duration_seconds == length / RATE
        assert len(chain.steps) == (2 if length == 40_000 else 1)


def test_whisper_gives_the_same_chains_by_both_methods(whisper, whisper_transformers):
    from earvox import audio, samples
    from earvox.corpora import read_corpora

    work = tasks([audio.load(u.audio) for u in read_corpora([samples.MANIFEST])], ["de", "fr"])
    expected = synthesize(whisper_transformers, work, [0, 0.2], "literal")
    assert any(chain.steps[0].text for chain in expected.chains)
    assert synthesize(whisper, work, [0, 0.2], "shared") == expected
