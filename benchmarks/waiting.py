"""Decoder calls and quality behind a wait policy, confidence alone, and voice activity detection.

Fresh miniature utterances follow a lead-in of noise. A call counts as made in silence if its
boundary lies in the lead-in.
"""

import random
import time
from collections.abc import Sequence

import click
import numpy as np

from earvox import Translator, traces
from earvox.decoding.noise import LeadIn, noise_files
from earvox.decoding.rollouts import Recording, roll_out
from earvox.engine import Choice, ProposalRequest
from earvox.metrics import quality, series
from earvox.miniature.speech import speak
from earvox.records import AudioSource, Utterance


class Counter:
    """Counts the drafts that an engine is asked for."""

    def __init__(self, translator: Translator) -> None:
        self.calls, self._propose = 0, translator.engine.propose
        translator.engine.propose = self

    def __call__(self, requests: Sequence[ProposalRequest]) -> list[list[Choice]]:
        self.calls += len(requests)
        return self._propose(requests)


def calls_in_silence(translator: Translator, noises: list[np.ndarray], **options: object) -> int:
    counter = Counter(translator)
    translator.push({translator.session(**options): noise for noise in noises})
    return counter.calls


@click.command(help=__doc__)
@click.option("--wait-policy", required=True)
@click.option("--adapter")
@click.option("--to", default="de")
@click.option("--count", default=200)
@click.option("--lead-in", default=10.0)
@click.option("--noise", help="Recordings for the lead-in.")
@click.option("--seed", default=7000)
def main(
    wait_policy: str,
    adapter: str | None,
    to: str,
    count: int,
    lead_in: float,
    noise: str | None,
    seed: int,
) -> None:
    rng, lead = random.Random(seed), LeadIn(lead_in, 0, noise_files(noise) if noise else ())
    spoken = [
        (Utterance(str(i), AudioSource(""), "en", None, {to: s.sentence.text(to)}), s.samples)
        for i, s in enumerate(speak(rng) for _ in range(count))
    ]
    noises = [lead.before(u.id, samples)[: -len(samples)] for u, samples in spoken]
    for name, policy, vad in [
        ("confidence", "confidence", False),
        ("confidence with VAD", "confidence", True),
        ("learned", "learned", False),
    ]:
        options = {"to": to, "policy": policy, "vad": vad}
        # Each measure has its own engine, so that none finds another's work in a cache.
        first, second = (Translator(adapter=adapter, wait_policy=wait_policy).load() for _ in "12")
        calls, setup = calls_in_silence(first, noises, **options), second.session(**options).setup
        started = time.perf_counter()
        recordings = [Recording(*one, [setup]) for one in spoken]
        rollouts = roll_out(second.engine, recordings, lead, second.waiter)
        seconds = time.perf_counter() - started
        (found,) = series.measure([traces.rollout_table(rollouts)])
        print(
            f"{name:20} {calls:5} calls in silence, chrF {quality.chrf(found.chrf.sum(0)):.1f},"
            f" LAAL {np.nanmean(found['laal']):.2f} s, text before speech in"
            f" {np.mean(found['before_speech'] > 0):.1%}, {second.engine.work().tokens:,} tokens,"
            f" {seconds:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
