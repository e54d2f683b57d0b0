import random
import re

import numpy as np
import pytest

from earvox.blocks import Block
from earvox.decoding.boundaries import boundaries
from earvox.decoding.session import Session, Setup
from earvox.engine import Choice
from earvox.prompts import prompt_length
from earvox.records import OperatingPoint
from earvox.training import split
from earvox.training.delays import Delays
from earvox.training.order import Order
from earvox.training.packing import pack
from earvox.training.rows import RowMaker

both_protocols = pytest.mark.parametrize("protocol", ["single-turn", "multi-turn"])


def learned(row):
    return row.items[-row.learned :]


@both_protocols
def test_each_inference_prompt_starts_a_training_row(transformers_engine, lessons, protocol):
    prompter = transformers_engine.prompter
    for lesson, samples in lessons:
        rows = RowMaker(prompter, protocol)(lesson, random.Random(0))
        point = OperatingPoint("base", protocol, "confidence", 0)
        session = Session(prompter, Setup(lesson.pair, point))
        session.pending.extend(boundaries(samples, 2.0))
        for _, delta in lesson.steps():
            prompt, tokens = session.request().prompt, prompter.answer(delta or "", first=False)
            expected = (*prompt, *tokens, prompter.vocabulary.closing)
            if delta is not None:
                row = rows.pop(0)
                assert row.items == expected and row.learned > len(tokens)
            session.commit([*(Choice(token, 1) for token in tokens), Choice(0, -1)])
        assert not rows


def test_plain_multi_turn_rows_pack_into_one_that_learns_the_deltas(transformers_engine, lessons):
    prompter, (lesson, _) = transformers_engine.prompter, lessons[1]
    assert len(lesson.blocks) == len(lesson.deltas) + 1
    rows = RowMaker(prompter, "multi-turn")(lesson, random.Random(0))
    packed = pack([rows], prompter.width)
    assert len(packed.tokens) == prompt_length(prompter, rows[-1].items) - 1
    assert packed.groups[0].visible is None
    assert prompter.vocabulary.text(packed.labels) == "".join(
        f"{d}<|im_end|>" for d in lesson.deltas
    )


def test_after_an_imposed_wait_a_row_catches_up_with_the_chain(transformers_engine, lessons):
    prompter, (lesson, _) = transformers_engine.prompter, lessons[0]
    make, last_answers = RowMaker(prompter, "multi-turn", 1.0), set()
    for seed in range(60):
        for count, row in enumerate(make(lesson, random.Random(seed)), start=1):
            text = prompter.vocabulary.text([i for i in row.items if not isinstance(i, Block)])
            answers = re.findall(r"assistant\n(.*?)<\|im_end\|>", text)
            assert "".join(answers) == "".join(lesson.deltas[:count])
            assert prompter.vocabulary.text(learned(row)[:-1]) == answers[-1]
        last_answers.add(answers[-1])
    assert {lesson.deltas[-1], "".join(lesson.deltas)} < last_answers


def test_some_single_turn_rows_have_an_empty_forced_prefix(transformers_engine, lessons):
    prompter, (lesson, _) = transformers_engine.prompter, lessons[0]
    finals = [RowMaker(prompter, "single-turn")(lesson, random.Random(n))[-1] for n in range(20)]
    assert {prompter.vocabulary.text(learned(row)[:-1]) for row in finals} == {
        "".join(lesson.deltas),
        lesson.deltas[-1],
    }


def test_a_growing_corpus_never_withholds_what_was_trained_on():
    ids = [f"u{n}" for n in range(20_000)]
    held = {count: set(split.withheld(ids[:count])) for count in (100, 600, 2000, 5000, 20_000)}
    for smaller, larger in zip(held, list(held)[1:], strict=False):
        assert held[larger] & set(ids[:smaller]) <= held[smaller]
    assert 340 < len(held[20_000]) < 460 and 5 <= len(held[100]) <= 15
    assert len(split.withheld(["a", "b"])) == 1


@pytest.mark.parametrize(("workers", "micro_batch"), [(1, 7), (2, 2), (3, 1), (9, 4)])
def test_workers_share_out_the_same_batches(workers, micro_batch):
    order = Order(np.arange(21) % 5, 7, micro_batch, workers, seed=1)
    seen = []
    for update in range(3):
        parts = [part for rank in range(workers) for part in order.draws(update, rank)]
        assert len(parts) == workers * order.passes and max(map(len, parts)) <= micro_batch
        draws = sorted(draw for part in parts for draw in part)
        assert draws == list(range(7 * update, 7 * update + 7))
        seen += map(order.chain, draws)
    assert sorted(seen) == list(range(21)) != seen


def test_delays_often_stall_throughout_or_leave_the_last_word_to_the_end():
    drawn = [Delays(5, random.Random(seed)) for seed in range(500)]
    counts = [[delays.committed(boundary, 6) for boundary in range(4)] for delays in drawn]
    assert sum(not any(own) for own in counts) > 40
    assert sum(own[-1] == 5 for own in counts) > 80
    assert sum(own == [6] * 4 for own in counts) > 10
