import numpy as np
import pytest

from earvox.blocks import cut
from earvox.text import units


@pytest.mark.parametrize(
    ("length", "sizes"),
    [
        (100, [100]),
        (32_000, [32_000]),
        (39_999, [39_999]),
        (40_000, [32_000, 8000]),
        (64_001, [32_000, 32_001]),
    ],
)
def test_a_tail_under_half_a_second_joins_the_block_before(length, sizes):
    samples = np.arange(length, dtype=np.float32)
    blocks = [block.samples for block in cut(samples)]
    assert [len(block) for block in blocks] == sizes
    assert np.array_equal(np.concatenate(blocks), samples)


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("Ja, gut.", "de", ["Ja,", " gut."]),
        ("你好 AI", "zh", ["你", "好", " A", "I"]),
        ("นี้ก", "th", ["นี้", "ก"]),
    ],
)
def test_units_join_to_their_text(text, language, expected):
    assert units(text, language) == expected
