"""Miniature sentences one by one, against the same ones joined into talks."""

import random
from collections.abc import Sequence
from itertools import accumulate

import click
import numpy as np

from earvox import Translator, traces
from earvox.audio import RATE
from earvox.decoding.noise import LeadIn
from earvox.decoding.rollouts import Recording, roll_out
from earvox.decoding.session import Setup
from earvox.metrics import quality, series
from earvox.miniature.speech import Speech, speak
from earvox.records import AudioSource, Utterance

SENTENCES = 8  # in a talk


def joined(name: int, speeches: Sequence[Speech], pause: float, setup: Setup) -> Recording:
    parts = [np.pad(speech.samples, (0, round(pause * RATE))) for speech in speeches]
    offsets = accumulate((len(part) / RATE for part in parts), initial=0.0)
    segments = tuple((at, len(s.samples) / RATE) for s, at in zip(speeches, offsets, strict=False))
    to = setup.pair.target
    references = {to: "\n".join(speech.sentence.text(to) for speech in speeches)}
    utterance = Utterance(str(name), AudioSource(""), "en", None, references, segments)
    return Recording(utterance, np.concatenate(parts), [setup])


@click.command(help=__doc__)
@click.option("--adapter", help="An adapter of the miniature.")
@click.option("--to", default="de")
@click.option("--talks", default=24)
@click.option("--seed", default=6000)
def main(adapter: str | None, to: str, talks: int, seed: int) -> None:
    translator, rng = Translator("miniature", adapter=adapter), random.Random(seed)
    speeches = [speak(rng) for _ in range(talks * SENTENCES)]
    for name, size, pause, vad in [
        ("one by one", 1, 0, False),
        ("one by one, with VAD", 1, 0, True),
        ("talks with pauses of 1 s", SENTENCES, 1, True),
        ("talks without pauses", SENTENCES, 0, True),
    ]:
        setup, starts = translator.session(to, vad=vad).setup, range(0, len(speeches), size)
        recordings = [joined(at, speeches[at : at + size], pause, setup) for at in starts]
        rollouts = roll_out(translator.engine, recordings, LeadIn())
        (found,) = series.measure([traces.rollout_table(rollouts)])
        chrf, lag = quality.chrf(found.chrf.sum(0)), np.nanmean(found["stream_laal"])
        print(f"{name:26} chrF {chrf:.1f}, StreamLAAL {lag:.2f} s", flush=True)


if __name__ == "__main__":
    main()
