"""The losses of a wait policy, and of a Bestow that is trained with it, in one pass over paths."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from earvox.audio import RATE
from earvox.blocks import Block
from earvox.engines.precision import autocast_for
from earvox.models import paths
from earvox.models.bestow import conformer
from earvox.models.bestow.network import BestowNetwork
from earvox.models.wait_network import WaitNetwork
from earvox.training.walks import UNKNOWN, Walk

CLOCK_WEIGHT, NAMING_WEIGHT, LOOKING_WEIGHT = 0.03, 2.0, 0.2
SAID_WITHIN = 1.0 * RATE  # before it falls due, a token's speech is taken to be
NAMES = 509  # Tokens share them, so that naming costs the same with any vocabulary.

Frames = Callable[[Block], int]


def _padded(rows: Sequence[np.ndarray], fill: int, device: torch.device) -> Tensor:
    return pad_sequence([torch.tensor(row).long() for row in rows], True, fill).to(device)


def _clock_error(clock: Tensor, walks: Sequence[Walk], frames: Frames) -> Tensor:
    """How far the clock is, at the end of each block, from the tokens that are due there."""
    ends = _padded([np.cumsum(list(map(frames, w.path.blocks))) for w in walks], 0, clock.device)
    least, most = _padded([w.due.T for w in walks], 0, clock.device).float().unbind(-1)
    read = clock.gather(1, (ends - 1).clamp(min=0))
    errors = F.smooth_l1_loss(read, read.detach().clamp(least, most), reduction="none")
    return CLOCK_WEIGHT * errors[ends > 0].sum()


class PolicyLoss(nn.Module):
    """`hear` gives a frozen encoder's states for each recording's blocks."""

    terms: tuple[str, ...] = ("policy", "silence", "clock")

    def __init__(
        self,
        policy: WaitNetwork,
        languages: Sequence[str],
        frames: Frames,
        hear: Callable[[Sequence[Sequence[Block]]], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.policy, self.languages, self._frames, self._hear = policy, languages, frames, hear

    def forward(self, walks: Sequence[Walk], device: torch.device) -> Tensor:
        """A sum for each of `terms`."""
        with autocast_for(device):
            found = self._terms(walks, device)
        return torch.stack([found[name] for name in self.terms])

    def _terms(self, walks: Sequence[Walk], device: torch.device) -> dict[str, Tensor]:
        assert self._hear
        return self._waiting(walks, self._hear([walk.path.blocks for walk in walks]))

    def _waiting(self, walks: Sequence[Walk], states: Tensor) -> dict[str, Tensor]:
        device, places = states.device, [walk.places for walk in walks]
        batch = paths.batch([w.path for w in walks], self.languages, self._frames, device, places)
        emit, silent, clock = self.policy(states, batch)
        return {
            "policy": _binary(emit, _padded([w.emit for w in walks], UNKNOWN, device)),
            "silence": _binary(silent, _padded([w.silent for w in walks], UNKNOWN, device)),
            "clock": _clock_error(clock, walks, self._frames),
        }


def _binary(logits: Tensor, labels: Tensor) -> Tensor:
    known = (labels != UNKNOWN).float()
    return F.binary_cross_entropy_with_logits(logits, labels * known, known, reduction="sum")


class JointLoss(PolicyLoss):
    """The policy's and the language model's, with two more that make a new model converge early.

    The encoder has to name each token somewhere in the speech before it falls due, and the
    conditioning network has to look there.
    """

    terms = ("language", *PolicyLoss.terms, "naming", "looking")

    def __init__(
        self, bestow: BestowNetwork, policy: WaitNetwork, languages: Sequence[str], closing: int
    ) -> None:
        super().__init__(policy, languages, conformer.frames)
        self.bestow, self._closing = bestow, closing
        self.namer = nn.Linear(bestow.encoder.width, NAMES)

    def _terms(self, walks: Sequence[Walk], device: torch.device) -> dict[str, Tensor]:
        own = [walk.path for walk in walks]
        states = self.bestow.encoder([path.blocks for path in own])
        batch = paths.batch(own, self.languages, self._frames, device)
        speech = self.bestow.reader.listen(states, batch.languages)
        logits, looked = self.bestow.logits(batch, speech)
        labels = _padded([np.array([*p.tokens, self._closing]) for p in own], UNKNOWN, device)
        known, tokens = labels != UNKNOWN, labels[:, :-1]
        said = self._said(walks, states)
        named = self.namer(states).float().softmax(-1)
        chances = named.gather(2, (tokens % NAMES)[:, None].expand(-1, states.shape[1], -1)).mT
        terms = self._waiting(walks, states)
        return terms | {
            "language": F.cross_entropy(logits[known].float(), labels[known], reduction="sum"),
            "clock": terms["clock"] + _clock_error(speech.clock, walks, self._frames),
            "naming": NAMING_WEIGHT * _surprise(chances / said.sum(-1, True).clamp(min=1), said),
            "looking": LOOKING_WEIGHT * _surprise(looked[:, 0, :-1], said),
        }

    def _said(self, walks: Sequence[Walk], states: Tensor) -> Tensor:
        """(paths, tokens, frames): where each token's speech may lie."""
        earliest, latest = _padded([w.times.T for w in walks], -1, states.device).split(1, -1)
        starts = torch.arange(states.shape[1], device=states.device) * conformer.FRAME
        return (starts >= earliest - SAID_WITHIN) & (starts < latest)


def _surprise(chances: Tensor, within: Tensor) -> Tensor:
    return -((chances * within).sum(-1) + 1e-6).log()[within.any(-1)].sum()
