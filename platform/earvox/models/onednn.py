"""Large float32 matrix products on a CPU, for weights that get no gradient.

torch gives them to MKL, which runs at under half of oneDNN's speed on AMD's processors.
"""

import torch
from torch import Tensor, nn

LEAST_ROWS = 128  # With fewer, preparing oneDNN's call costs more than it saves.


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if input.numel() < LEAST_ROWS * self.in_features:
            return super().forward(input)
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")


def speed_up(frozen: nn.Module) -> None:
    weight = next(frozen.parameters())
    if torch.backends.mkldnn.is_available() and weight.is_cpu and weight.dtype == torch.float32:
        for module in frozen.requires_grad_(False).modules():
            if type(module) is nn.Linear:
                module.__class__ = _Linear
