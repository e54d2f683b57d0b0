"""A trained wait policy, judging many paths at once."""

from collections.abc import Sequence

import safetensors.torch
import torch

from earvox import storage, uris
from earvox.engine import ScoreRequest, Verdict, in_batches
from earvox.engines.ears import Ears
from earvox.engines.precision import autocast_for
from earvox.models import paths
from earvox.models.wait_network import WaitNetwork
from earvox.models.wait_policy import WEIGHTS, WaitPolicy

ROWS = 128
SILENT_LOG_ODDS = 1.5  # Speech that is taken for silence is lost, so that has to be over 80% sure.


class LocalWaiter:
    def __init__(self, policy: WaitPolicy, ears: Ears, device: str) -> None:
        self._network = WaitNetwork(policy.card)
        weights = safetensors.torch.load(storage.read(uris.join(policy.uri, WEIGHTS)))
        self._network.load_state_dict(weights)
        self._network.to(device).eval()
        self._ears, self._languages, self._device = ears, policy.card.targets, torch.device(device)

    def __call__(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        return in_batches(self._judge, requests, ROWS)

    @torch.inference_mode()
    def _judge(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        own, wanted = paths.forced(requests)
        batch = paths.batch(own, self._languages, self._ears.frames, self._device)
        heard = self._ears([path.blocks for path in own])
        with autocast_for(self._device):
            emit, silent, _ = self._network(heard, batch)
        rows = zip(emit.tolist(), silent[:, 0].tolist(), wanted, strict=True)
        return [Verdict(odds[steps], quiet > SILENT_LOG_ODDS) for odds, quiet, steps in rows]
