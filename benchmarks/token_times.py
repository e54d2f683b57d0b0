"""How far the token times in each of OTHERS lie from those in TRUTH, over equal translations."""

from collections import defaultdict

import click
import numpy as np

from earvox import traces
from earvox.metrics.latency import emissions
from earvox.records import Chain
from earvox.runs.folder import RunFolder
from earvox.synthesis.summary import lag_seconds

CLOSE_SECONDS = 0.33


def chains(folder: str) -> dict[tuple[str, str], Chain]:
    found = (chain for table in RunFolder(folder).tables() for chain in traces.chains(table))
    return {(chain.utterance.id, chain.target_language): chain for chain in found}


@click.command(help=__doc__)
@click.argument("truth")
@click.argument("others", nargs=-1)
def main(truth: str, others: tuple[str, ...]) -> None:
    true = chains(truth)
    for folder in others or (truth,):
        pairs = defaultdict(list)
        for key, chain in chains(folder).items():
            if key in true and true[key].text == chain.text:
                pairs[chain.target_language].append((chain, true[key]))
        for language, own in sorted(pairs.items()):
            late = np.concatenate([np.subtract(emissions(a), emissions(b)) for a, b in own])
            lags = np.mean([[lag_seconds(a), lag_seconds(b)] for a, b in own], 0)
            print(
                f"{folder} {language}: {len(own)} utterances, lag {lags[0]:.2f} s against"
                f" {lags[1]:.2f} s; mean error {np.abs(late).mean():.2f} s; by over {CLOSE_SECONDS}"
                f" s, {np.mean(late < -CLOSE_SECONDS):.1%} are early"
                f" and {np.mean(late > CLOSE_SECONDS):.1%} late"
            )


if __name__ == "__main__":
    main()
