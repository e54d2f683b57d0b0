"""Float32 matrix products on a CPU, for operands that get no gradient.

torch gives them to MKL, which runs at under half of oneDNN's speed on AMD's processors.
"""

import torch
from torch import Tensor, nn

# Below both of these, preparing oneDNN's call costs more than it saves.
LEAST_ROWS, LEAST_WEIGHTS = 64, 2**17


def suits(like: Tensor) -> bool:
    return like.is_cpu and like.dtype == torch.float32 and torch.backends.mkldnn.is_available()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight
        if not weight.is_mkldnn and weight.numel() >= LEAST_WEIGHTS:
            # Only now, so that weights which are read and never called keep their layout.
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, None)
            self.weight = weight = nn.Parameter(packed, requires_grad=False)
        if weight.is_mkldnn or input.numel() >= LEAST_ROWS * self.in_features:
            return linear(input, weight, self.bias)
        return super().forward(input)


def speed_up(frozen: nn.Module) -> None:
    if suits(next(frozen.parameters())):
        for module in frozen.requires_grad_(False).modules():
            if type(module) is nn.Linear:
                module.__class__ = _Linear
