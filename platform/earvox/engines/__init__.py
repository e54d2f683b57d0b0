"""The choice between the engines. It is quick to import; `loading` starts them."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

from earvox.errors import UserError
from earvox.policies import AlignAtt

if TYPE_CHECKING:
    from earvox.models.checkpoint import Checkpoint

EngineName = Literal["vllm", "transformers"]
Device = Literal["cpu", "cuda"]


def default_engine(checkpoint: "Checkpoint", device: Device) -> EngineName:
    fits = device == "cuda" and "vllm" in checkpoint.abilities.engines
    return "vllm" if fits and find_spec("vllm") else "transformers"


def engine_for(asked: str, policies: Iterable[str | None]) -> str:
    """AlignAtt reads attention, which vLLM does not show."""
    attends = any((policy or "").startswith(AlignAtt.name) for policy in policies)
    return "transformers" if asked == "auto" and attends else asked


def local_gpu_bytes() -> int:
    """The memory of this machine's first GPU; 0 without one."""
    import torch

    return torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else 0


def check_installed(name: EngineName) -> None:
    if not find_spec(name):
        raise UserError(
            "vLLM is not installed; install the vllm extra, or use --engine transformers"
        )


def check_engine(name: EngineName, checkpoint: "Checkpoint") -> None:
    check_installed(name)
    if name not in checkpoint.abilities.engines:
        raise UserError(f"{name} cannot run {checkpoint.name}; use --engine transformers")
