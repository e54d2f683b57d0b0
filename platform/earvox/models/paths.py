"""Paths as the tensors that a reader takes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from earvox.blocks import Block
from earvox.engine import ScoreRequest
from earvox.models.reader import Steps
from earvox.prompts import Path


class Batch(NamedTuple):
    languages: Tensor  # (paths,)
    last: Tensor  # (paths, steps): the token before each step, or any at the start
    steps: Steps


def batch(
    paths: Sequence[Path],
    languages: Sequence[str],
    frames: Callable[[Block], int],
    device: torch.device,
    places: Sequence[np.ndarray] | None = None,
) -> Batch:
    """A step for each token and one for now, or else one at each of `places`.

    Those are (2, steps) for each path: the blocks read, and the tokens written.
    """
    rows, tokens = [], np.zeros((len(paths), 1 + max(len(p.tokens) for p in paths)), np.int64)
    for index, path in enumerate(paths):
        read, written = places[index] if places else (np.array(path.heard), range(len(path.heard)))
        ends = np.cumsum([0, *map(frames, path.blocks), 0])
        kept = np.array(path.heard)[written] == read
        rows.append(np.stack([written, ends[read], read > len(path.blocks), kept]))
        tokens[index, 1 : len(path.heard)] = path.tokens
    steps = Steps.of(rows, device)
    numbers = torch.tensor([languages.index(path.language) for path in paths], device=device)
    return Batch(numbers, torch.from_numpy(tokens).to(device).gather(1, steps.written), steps)


def forced(requests: Sequence[ScoreRequest]) -> tuple[list[Path], list[slice]]:
    """Each request's path, and those of its steps that predict the request's tokens."""
    own = [Path.of(prompt + tokens[:-1]) for prompt, tokens in requests]
    pairs = zip(own, requests, strict=True)
    return own, [slice(len(p.heard) - len(r.tokens), len(p.heard)) for p, r in pairs]


def following(old: Batch, tokens: Tensor) -> Batch:
    """The one step of each path that comes after its next token, on the same audio."""
    newest = old.steps.written.argmax(1, keepdim=True)
    written, *rest = (column.gather(1, newest) for column in old.steps)
    return Batch(old.languages, tokens[:, None], Steps(written + 1, *rest))
