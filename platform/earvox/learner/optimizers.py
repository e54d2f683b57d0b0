"""AdamW across workers: under DeepSpeed's ZeRO, or plain where DeepSpeed is not installed.

Both give and take their state as whole float32 tensors, so a checkpoint suits any worker count.
"""

import os
from collections.abc import Iterator
from typing import Any, Protocol

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import Module, Parameter

MAX_GRADIENT_NORM = 1.0
WEIGHT, MOMENTS = "weight", ("exp_avg", "exp_avg_sq")
BUCKET_ELEMENTS = 2**24  # DeepSpeed's default allocates 2 GB, whatever the adapter's size.


class Optimizer(Protocol):
    loss: Module
    adam: torch.optim.AdamW

    def backward(self, loss: Tensor) -> None:
        """Add one pass's gradient. After an update's last pass, step on the sum of all workers'."""

    def read(self, parameter: Parameter, part: str) -> Tensor:
        """Its WEIGHT or one of its MOMENTS. Every worker has to call this."""

    def write(self, parameter: Parameter, part: str, value: Tensor) -> None: ...


def _trainable(module: Module) -> Iterator[Parameter]:
    return (parameter for parameter in module.parameters() if parameter.requires_grad)


def _adam(module: Module) -> torch.optim.AdamW:
    return torch.optim.AdamW(_trainable(module), lr=0, weight_decay=0, foreach=True)


def summed(tensor: Tensor) -> Tensor:
    """Over all workers, in place."""
    if dist.is_initialized():
        dist.all_reduce(tensor)
    return tensor


class Plain:
    def __init__(self, loss: Module, passes: int) -> None:
        self.loss, self.adam = loss, _adam(loss)
        self._passes, self._made = passes, 0

    def backward(self, loss: Tensor) -> None:
        loss.backward()
        self._made += 1
        if self._made % self._passes == 0:
            gradients: list[Any] = [parameter.grad for parameter in _trainable(self.loss)]
            total = summed(torch.nn.utils.parameters_to_vector(gradients))
            torch.nn.utils.vector_to_parameters(total, gradients)
            torch.nn.utils.clip_grad_norm_(list(_trainable(self.loss)), MAX_GRADIENT_NORM)
            self.adam.step()
            self.adam.zero_grad()

    def read(self, parameter: Parameter, part: str) -> Tensor:
        return parameter.detach() if part == WEIGHT else self.adam.state[parameter][part]

    def write(self, parameter: Parameter, part: str, value: Tensor) -> None:
        self.read(parameter, part).copy_(value)


class Zero:
    def __init__(self, loss: Module, passes: int, stage: int, offload: bool) -> None:
        base = next(loss.parameters())
        os.environ.setdefault("DS_ACCELERATOR", base.device.type)
        import deepspeed

        # On a CPU it would compile a shared-memory operator for minutes, which gloo makes needless.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        deepspeed.utils.logger.setLevel("ERROR")
        zero = {"stage": stage, "reduce_bucket_size": BUCKET_ELEMENTS}
        offloaded = ("offload_optimizer", "offload_param")[: stage - 1] if offload else ()
        config = {
            "train_micro_batch_size_per_gpu": 1,  # one pack
            "gradient_accumulation_steps": passes,
            "gradient_clipping": MAX_GRADIENT_NORM,
            "bf16": {"enabled": base.dtype == torch.bfloat16},
            "zero_optimization": zero | {name: {"device": "cpu"} for name in offloaded},
            "zero_force_ds_cpu_optimizer": False,
        }
        if stage > 1 and base.dtype == torch.bfloat16:  # Else sums would depend on the workers.
            config |= {
                "data_types": {"grad_accum_dtype": "fp32"},
                "communication_data_type": "fp32",
            }
        self.adam, self._utils = _adam(loss), deepspeed.utils
        self.loss = deepspeed.initialize(model=loss, optimizer=self.adam, config=config)[0]
        self._shares = passes * dist.get_world_size()

    def backward(self, loss: Tensor) -> None:
        self.loss.backward(loss * self._shares)  # DeepSpeed takes the mean.
        self.loss.step()

    def read(self, parameter: Parameter, part: str) -> Tensor:
        if part == WEIGHT:
            return self._utils.safe_get_full_fp32_param(parameter)
        return self._utils.safe_get_full_optimizer_state(parameter, part)

    def write(self, parameter: Parameter, part: str, value: Tensor) -> None:
        if hasattr(parameter, "ds_id"):
            self._write_share(parameter, part, value.flatten())
        elif part == WEIGHT:
            self._utils.safe_set_full_fp32_param(parameter, value)
        else:
            self._utils.safe_set_full_optimizer_state(parameter, value, part)

    def _write_share(self, parameter: Any, part: str, flat: Tensor) -> None:
        """At stage 3. DeepSpeed's own way fails where the workers do not divide the parameter."""
        size = parameter.ds_tensor.numel()
        padded = torch.nn.functional.pad(flat, (0, size * dist.get_world_size() - len(flat)))
        share = padded.view(-1, size)[dist.get_rank()]
        if part == WEIGHT:
            self._utils.safe_set_local_fp32_param(parameter, share)
        else:
            self._utils.safe_set_local_optimizer_state(parameter, share, part)
