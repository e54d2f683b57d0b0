import pytest

from earvox.metrics import latency
from earvox.records import AudioSource, Step, Trace, Utterance


def trace(*steps, language="de"):
    return Trace(Utterance("u", AudioSource("/u.wav")), language, tuple(Step(*s) for s in steps))


# What SimulEval 1.1.4 and OmniSTEval 0.1.10 give for six seconds of speech.
@pytest.mark.parametrize(
    ("delays", "length", "expected"),
    [
        ([2, 2, 4, 4, 6, 6], 6, (1.6, 1.6, 2, 2 / 3, 2.95, 1.5)),
        ([2, 2, 4, 4, 6, 6], 3, (-0.4, 1.6, 2, 4 / 3, 2.95, 1.5)),
        ([2, 6], 6, (3.5, 3.5, 2.5, 2 / 9, 3.55, 2)),
        ([6, 6, 6, 6], 4, (6, 6, 6, 1, 5.25, None)),
        ([7, 8], 2, (7, 7, 7, 1.25, 7.05, None)),
        ([2] * 6, 3, (-3, -0.5, 2, 2 / 3, 0.95, -0.5)),
    ],
)
def test_the_tools_figures(delays, length, expected):
    found = tuple(getattr(latency, name)(delays, 6, length) for name in latency.MEASURES)
    assert found == pytest.approx(expected)


def test_computation_changes_only_the_aware_measures():
    steps, reference = trace((2, "a b"), (4, " c d"), (6, " e f")), "a b c d e f"
    aware = latency.latencies(steps, reference, compute_seconds=(0.3, 0.3, 0.3))
    assert (aware["al"], aware["atd"]) == pytest.approx((1.9, 3.25))
    assert latency.latencies(steps, reference)["al"] == pytest.approx(1.6)
    # SimulEval's own clock adds up all computation since the utterance began.
    assert latency.al([2.3, 2.3, 4.6, 4.6, 6.9, 6.9], 6, 6) == pytest.approx(2.14)


def test_a_listener_waits_for_the_backlog():
    steps = trace((2, ""), (4, "a"), (6, " b"), (8, " c"))
    assert latency.emissions(steps, compute_seconds=(3, 2, 0.5, 0.5)) == [7, 7.5, 8.5]


def test_latency_counts_from_the_start_of_speech():
    steps = trace((2, "a"), (4, ""), (6, " b"), (9, " c"))
    assert latency.emissions(steps, 5) == [0, 1, 4]
    assert latency.latencies(steps, "a b c", 5)["al"] == pytest.approx(5 / 3 - 4 / 3)


def test_unit_rules():
    assert latency.emissions(trace((2, "你好"), (4, " AI "), language="zh")) == [2, 2, 4, 4]
    assert len(latency.latency_units("น้ำ", "th")) == 3
    assert latency.reference_length("你好 AI ", "zh") == 5
    assert latency.reference_length("a  b", "de") == 3


def test_an_empty_output_is_as_late_as_can_be():
    silent = trace((2, ""), (6, ""))
    found = latency.latencies(silent, "a b c d")
    assert tuple(found.values()) == pytest.approx((6, 6, 6, 1, 5.25, None))
    assert latency.latencies(silent, None, compute_seconds=(0, 1))["laal"] == 7


def test_atd_cuts_no_sliver_from_rounding():
    assert latency.atd([2.1] * 8 + [3] * 2, 3, 10) == pytest.approx((6.3 + 0.6 + 0.3) / 10)
