"""A Transformer decoder that reads speech along a path: Bestow's conditioning, and the wait policy.

Its cross-attention is rotary too. A step's position is the number of tokens written, and a frame's
is the number that a learned **clock** takes to have been said by then. The clock stands still in
silence, so a pause of any length leaves the two in step.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from earvox.models.shapes import ReaderShape

MARKS = 2  # states in front of the speech: one that is always there, and one for its end
CLOCK_SPEED = 0.3  # radians a token at most, since the clock is only roughly right
LAG_TOKENS = 8  # Further behind the clock than this, all lags look much alike.


class Steps(NamedTuple):
    """Places on the paths of a batch, each (paths, steps) and padded."""

    written: Tensor  # tokens before the step
    frames: Tensor  # of speech that it sees
    ended: Tensor  # whether it knows that no more will come
    kept: Tensor  # whether later steps attend to it, as they do where a token was written

    @classmethod
    def of(cls, rows: Sequence[np.ndarray], device: torch.device) -> "Steps":
        """From a (4, steps) array for each path."""
        table = np.zeros((4, len(rows), max(row.shape[1] for row in rows)), np.int64)
        for index, row in enumerate(rows):
            table[:, index, : row.shape[1]] = row
        written, frames, ended, kept = torch.from_numpy(table).to(device)
        return cls(written, frames, ended > 0, kept > 0)


class Speech(NamedTuple):
    """What a reader makes of a batch's audio, once for any number of steps."""

    states: Tensor  # (paths, frames, width)
    clock: Tensor  # (paths, frames)
    keys_and_values: list[tuple[Tensor, Tensor]]  # for each layer


@dataclass
class Past:
    """The steps of earlier calls, to which a reader adds its own."""

    kept: Tensor | None = None
    keys_and_values: dict[nn.Module, Tensor] = field(default_factory=dict)  # by layer


class Reader(nn.Module):
    def __init__(self, shape: ReaderShape, text: int, speech: int, languages: int) -> None:
        """`text` and `speech` are the widths of its inputs."""
        super().__init__()
        width, self._head = shape.width, shape.width // shape.heads
        self.text = nn.Sequential(nn.LayerNorm(text), nn.Linear(text, width))
        self.speech = nn.Sequential(nn.LayerNorm(speech), nn.Linear(speech, width))
        self.language = nn.Embedding(languages, width)
        self.marks = nn.Parameter(torch.randn(MARKS, width))
        self.pace = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
        self.now = nn.Linear(width + 2, width)
        self.layers = nn.ModuleList(_Layer(shape) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(width)
        nn.init.normal_(self.language.weight, std=0.1)

    def listen(self, states: Tensor, languages: Tensor) -> Speech:
        x = self.speech(states) + self.language(languages)[:, None]
        clock = F.softplus(self.pace(x)[..., 0].float() - 1.5).cumsum(1)
        marked = torch.cat([self.marks.expand(len(x), -1, -1).to(x), x], 1)
        turn = _rotation(F.pad(clock, (MARKS, 0)) * CLOCK_SPEED, self._head)
        layers = cast(Sequence[_Layer], self.layers)
        return Speech(x, clock, [layer.listen(marked, turn) for layer in layers])

    def forward(
        self, last: Tensor, steps: Steps, speech: Speech, past: Past | None = None
    ) -> tuple[Tensor, Tensor]:
        """`last` embeds each step's newest token. Returns the steps' states, and the last layer's
        attention to the frames as (paths, heads, steps, frames)."""
        newest = (steps.frames - 1).clamp(min=0)
        lag = ((speech.clock.gather(1, newest) - steps.written) / LAG_TOKENS).tanh()
        heard = speech.states.take_along_dim(newest[..., None], 1)
        now = torch.cat([heard, torch.stack([3 * lag, steps.ended], -1).to(heard)], -1)
        x = self.text(last) * (steps.written > 0)[..., None] + self.now(now)
        order = torch.arange(x.shape[1], device=x.device)
        earlier = (steps.kept[:, None] & (order < order[:, None])) | (order == order[:, None])
        past = past or Past()
        before = steps.kept[:, :0] if past.kept is None else past.kept
        earlier = torch.cat([before[:, None].expand(-1, x.shape[1], -1), earlier], -1)
        past.kept = torch.cat([before, steps.kept], 1)
        frames = torch.arange(-MARKS, speech.clock.shape[1], device=x.device)
        visible = frames < steps.frames[..., None]
        visible[..., 1] = steps.ended
        turns = [_rotation(steps.written * speed, self._head) for speed in (1, CLOCK_SPEED)]
        for layer, audio in zip(self.layers, speech.keys_and_values, strict=True):
            x, looked = layer(x, earlier[:, None], visible[:, None], audio, *turns, past)
        return self.norm(x), looked[..., MARKS:]


Rotation = tuple[Tensor, Tensor]


def _rotation(positions: Tensor, size: int) -> Rotation:
    """For half of each head. The other half has no position."""
    speeds = 100 ** -torch.linspace(0, 1, size // 4, device=positions.device)
    angles = positions[:, None, :, None] * speeds
    return angles.cos(), angles.sin()


def _rotated(x: Tensor, turn: Rotation) -> Tensor:
    (cos, sin), size = turn, x.shape[-1] // 4
    a, b, rest = x.split([size, size, x.shape[-1] - 2 * size], -1)
    return torch.cat([(a * cos - b * sin).to(x), (a * sin + b * cos).to(x), rest], -1)


class _Layer(nn.Module):
    def __init__(self, shape: ReaderShape) -> None:
        super().__init__()
        width, self._heads = shape.width, shape.heads
        self.own = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.query = nn.Sequential(nn.LayerNorm(width), query := nn.Linear(width, width))
        self.audio = nn.Linear(width, 2 * width)
        self.own_out, self.audio_out = nn.Linear(width, width), nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, shape.feed_forward),
            nn.GELU(),
            nn.Linear(shape.feed_forward, width),
        )
        # With equal biases, queries start out drawn to the frames at their own position.
        for projection in (query, self.audio):
            bias = projection.bias.data[:width].view(shape.heads, -1)
            bias[:, : bias.shape[1] // 4] = 2

    def _split(self, x: Tensor, parts: int) -> tuple[Tensor, ...]:
        return x.unflatten(-1, (parts, self._heads, -1)).permute(2, 0, 3, 1, 4).unbind()

    def listen(self, speech: Tensor, turn: Rotation) -> tuple[Tensor, Tensor]:
        keys, values = self._split(self.audio(speech), 2)
        return _rotated(keys, turn), values

    def forward(
        self,
        x: Tensor,
        earlier: Tensor,
        visible: Tensor,
        audio: tuple[Tensor, Tensor],
        own_turn: Rotation,
        audio_turn: Rotation,
        past: Past,
    ) -> tuple[Tensor, Tensor]:
        q, k, v = self._split(self.own(x), 3)
        own = torch.stack([_rotated(k, own_turn), v])
        if self in past.keys_and_values:
            own = torch.cat([past.keys_and_values[self], own], 3)
        past.keys_and_values[self] = own
        mixed = F.scaled_dot_product_attention(_rotated(q, own_turn), own[0], own[1], earlier)
        x = x + self.own_out(mixed.transpose(1, 2).flatten(2))
        (q,), (keys, values) = self._split(self.query(x), 1), audio
        scores = (_rotated(q, audio_turn) * q.shape[-1] ** -0.5) @ keys.mT
        looked = scores.masked_fill(~visible, -torch.inf).softmax(-1)
        x = x + self.audio_out((looked.to(values) @ values).transpose(1, 2).flatten(2))
        return x + self.feed_forward(x), looked
