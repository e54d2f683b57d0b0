"""chrF and BLEU by sacrebleu, as counts per utterance that add up to a corpus's score."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU, CHRF

from earvox.languages import UNSPACED

Array = NDArray[np.float64]
_TOKENIZERS = {"ja": "ja-mecab", "ko": "ko-mecab", "zh": "zh", "yue": "zh"}


@cache
def _metrics(language: str) -> tuple[CHRF, BLEU]:
    tokenizer = _TOKENIZERS.get(language, "char" if language in UNSPACED else "13a")
    # A metric gives no signature before it has seen how many references there are.
    return CHRF(references=[[""]]), BLEU(tokenize=tokenizer, references=[[""]])


def signatures(language: str) -> dict[str, str]:
    chrf_metric, bleu_metric = _metrics(language)
    return {"chrf": str(chrf_metric.get_signature()), "bleu": str(bleu_metric.get_signature())}


def _counter(metric: Any, reference: str) -> Callable[[str], list[int]]:
    # sacrebleu's public calls give no counts for chrF, and would cut the reference up every time.
    (known,) = metric._cache_references([[reference]])
    return lambda text: metric._compute_segment_statistics(metric._preprocess_segment(text), known)


@lru_cache(maxsize=64)
def _counters(reference: str, language: str) -> list[Callable[[str], list[int]]]:
    return [_counter(metric, reference) for metric in _metrics(language)]


def statistics(hypothesis: str, reference: str, language: str) -> tuple[Array, Array]:
    """The counts behind chrF and behind BLEU."""
    for_chrf, for_bleu = _counters(reference, language)
    return np.array(for_chrf(hypothesis), float), np.array(for_bleu(hypothesis), float)


def chrf(totals: Array) -> Array:
    """chrF of summed counts, which lie along the last axis."""
    written, wanted, matched = (totals[..., start::3] for start in range(3))
    orders = np.maximum(((written > 0) & (wanted > 0)).sum(-1), 1)
    precision, recall = ((matched / np.maximum(n, 1)).sum(-1) / orders for n in (written, wanted))
    weight = CHRF.BETA**2
    return 100 * (1 + weight) * precision * recall / np.maximum(weight * precision + recall, 1e-16)


def bleu(totals: Array) -> float:
    written, wanted, *counts = (int(count) for count in totals)
    matched, possible = counts[: len(counts) // 2], counts[len(counts) // 2 :]
    return float(BLEU.compute_bleu(matched, possible, written, wanted, "exp").score)
