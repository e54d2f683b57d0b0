"""A take as a path of T + U steps through the grid of blocks and tokens, with each step's label."""

from typing import NamedTuple

import numpy as np

from earvox.decoding.boundaries import boundaries
from earvox.prompts import Path
from earvox.training.takes import Take
from earvox.vocabulary import Tokens, Vocabulary

UNKNOWN = -1  # as a label
# Paths write late too, which teaches catching up, fixed cadences and offline translation.
OFFLINE_SHARE, LAGGING_SHARE, HALTING_SHARE = 0.15, 0.2, 0.25
MOST_LAG_SAMPLES = 80_000


class Walk(NamedTuple):
    path: Path  # to the end of the audio and of the text
    places: np.ndarray  # (2, steps): blocks read and tokens written, before the end is known
    emit: np.ndarray  # (steps,): 1 for EMIT, 0 for WAIT, or UNKNOWN
    silent: np.ndarray  # (steps,): 1 if nobody has spoken yet
    due: np.ndarray  # (2, blocks): the tokens that surely and that possibly are, after each
    times: np.ndarray  # (2, tokens): the samples between which each fell due


def walk(
    take: Take, block_seconds: float, vocabulary: Vocabulary, rng: np.random.Generator
) -> Walk:
    """`rng` draws how late the path writes. Labels say what is due, however late that is."""
    cut = boundaries(take.samples, block_seconds)
    ends = np.array([boundary.end_samples for boundary in cut])
    tokens, owners = _tokenized(take.units, vocabulary)
    earliest, latest = take.earliest[owners], take.latest[owners]
    surely = np.searchsorted(latest, ends, "right")
    possibly = np.searchsorted(earliest, ends, "left")
    starts = np.append(0, ends[:-1])
    for start, end in take.gaps:  # Noise settles nothing that was in doubt before it.
        possibly = np.where((starts >= start) & (ends <= end), surely, possibly)
    surely[-1] = possibly[-1] = len(tokens)
    written = _written(latest, ends[:-1], rng)
    heard = np.searchsorted(written, range(len(tokens) + 1), "right") + 1
    heard[heard == len(cut)] += 1  # The last block comes with the end.
    before = np.append(0, written[:-1])
    steps = [(t, u) for t in range(len(written)) for u in range(before[t], written[t] + 1)]
    block, token = np.array(steps or [(0, 0)]).T
    emit = np.select([token < surely[block], token >= possibly[block]], [1, 0], UNKNOWN)
    path = Path(take.language, tuple(b.block for b in cut), tokens, tuple(heard.tolist()))
    return Walk(
        path,
        np.stack([block + 1, token]),
        emit,
        ends[block] <= take.onset,
        np.stack([surely, possibly]),
        np.minimum([earliest, latest], len(take.samples)),
    )


def _tokenized(units: list[str], vocabulary: Vocabulary) -> tuple[Tokens, np.ndarray]:
    """The whole text's tokens, and the unit in which each ends."""
    tokens = vocabulary.encode_text("".join(units))
    lengths = [len(vocabulary.spell([token])) for token in tokens]
    unit_ends = np.cumsum([len(unit.encode()) for unit in units])
    # Counted from the end, since a tokenizer may put a space in front.
    token_ends = np.cumsum(lengths) - sum(lengths) + unit_ends[-1]
    return tokens, np.searchsorted(unit_ends, token_ends)


def _written(latest: np.ndarray, ends: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How many tokens the path has written at each boundary but the last."""
    kind = np.searchsorted(np.cumsum([OFFLINE_SHARE, LAGGING_SHARE, HALTING_SHARE]), rng.random())
    lag = rng.uniform(0, MOST_LAG_SAMPLES)
    halts = rng.exponential(lag / 4, len(latest)) * (rng.random(len(latest)) < 0.3)
    steady = lag * rng.uniform(0.6, 1, len(latest))
    delayed = latest + (np.inf, steady, halts, 0)[kind]
    return np.searchsorted(np.maximum.accumulate(delayed), ends, "right")
