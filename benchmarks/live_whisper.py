"""One live Whisper stream into English on a CPU, beside WhisperLiveKit.

Each recording of CORPUS is a stream, in blocks of 2 s and without voice activity detection.
"""

import gc
import itertools
import logging
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import click
import numpy as np
from sacrebleu import corpus_chrf

import figures
import stock_whisper
from earvox import Translator, audio
from earvox.blocks import BLOCK_SECONDS, block_samples
from earvox.corpora import read_corpora
from earvox.metrics.latency import laal, reference_length
from earvox.records import Step

STOCK = "WhisperLiveKit"
_marks = itertools.count(1)


def ours(
    translator: Translator, source: str, policy: str, value: float, blocks: list[np.ndarray]
) -> list[Step]:
    session = translator.session("en", source=source, policy=policy, value=value, vad=False)
    # An inaudible change keeps one policy from finding another's work in a cache.
    mark = np.float32(next(_marks) * 1e-8)
    return [step for block in blocks for step in session.push(block + mark)] + session.finish()


def lag(steps: list[Step], reference: str) -> float:
    delays = [step.end_seconds for step in steps for _ in step.text.split()]
    end = steps[-1].end_seconds
    return laal(delays or [end], end, reference_length(reference, "en"))


@click.command(help=__doc__)
@click.argument("corpus")
@click.option("--model", default="openai/whisper-small")
@click.option("--from", "source", required=True)
@click.option("--count", default=100)
@click.option("--frames", default=25, help="AlignAtt's threshold, on both sides.")
@click.option("--confidence", default=[4.0], multiple=True)
def main(
    corpus: str, model: str, source: str, count: int, frames: int, confidence: list[float]
) -> None:
    logging.disable(logging.WARNING)
    translator = Translator(model, device="cpu").load()
    with tempfile.TemporaryDirectory() as scratch:
        asr = stock_whisper.load(model, source, Path(scratch))
    points = [("alignatt", frames), *(("confidence", value) for value in confidence)]
    sides = {STOCK: partial(stock_whisper.translate, asr, frames)}
    sides |= {f"{p} {v:g}": partial(ours, translator, source, p, v) for p, v in points}
    known = (u for u in read_corpora([corpus]) if "en" in getattr(u, "references", ()))
    utterances, size = list(itertools.islice(known, count)), block_samples(BLOCK_SECONDS)
    written, spent, heard = defaultdict(list), defaultdict(float), 0.0
    for run in sides.values():
        run([audio.load(utterances[0].audio)[-size:]])
    gc.freeze()
    for utterance in utterances:
        samples = audio.load(utterance.audio)
        heard += len(samples) / audio.RATE
        for name, run in sides.items():
            started = np.array([time.process_time(), time.perf_counter()])
            written[name].append(run(np.split(samples, range(size, len(samples), size))))
            spent[name] += [time.process_time(), time.perf_counter()] - started
    references, found = [utterance.references["en"] for utterance in utterances], {}
    for name, own in written.items():
        texts = ["".join(step.text for step in steps) for steps in own]
        found[name] = "{:.2f} s of CPU in {:.2f} s".format(*spent[name] / heard) + (
            f", chrF {corpus_chrf(texts, [references]).score:.1f},"
            f" LAAL {np.mean(list(map(lag, own, references))):.2f} s"
        )
    for name in (name for name in sides if name != STOCK):
        work = f"{model}, {name}, for each of {heard:.0f} s"
        figures.state(
            work, found[name], f"{STOCK}: {found[STOCK]}", [spent[STOCK][0] / spent[name][0]]
        )


if __name__ == "__main__":
    main()
