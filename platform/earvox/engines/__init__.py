"""The engines, and the choice between them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from earvox.engine import Engine
from earvox.errors import UserError
from earvox.models.adapter import Adapter
from earvox.models.checkpoint import Checkpoint

if TYPE_CHECKING:
    from earvox.engines.audio_encoder import AudioEncoder
    from earvox.models.family import Family

EngineName = Literal["vllm", "transformers"]
Device = Literal["cpu", "cuda"]


def default_engine(device: Device) -> EngineName:
    return "vllm" if device == "cuda" and find_spec("vllm") else "transformers"


def local_gpu_bytes() -> int:
    """The memory of this machine's first GPU; 0 without one."""
    import torch

    return torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else 0


def check_installed(name: EngineName) -> None:
    if not find_spec(name):
        raise UserError(
            "vLLM is not installed; install the vllm extra, or use --engine transformers"
        )


def load_engine(
    checkpoint: Checkpoint,
    name: EngineName,
    device: Device = "cpu",
    tensor_parallel: int = 1,
    adapters: Sequence[Adapter] = (),
) -> Engine:
    check_installed(name)
    with _loading(name, checkpoint, device):
        if name == "vllm":
            from earvox.engines.vllm_engine import VllmEngine

            return VllmEngine(checkpoint, device, tensor_parallel, adapters)
        from earvox.engines.transformers_engine import TransformersEngine

        return TransformersEngine.load(checkpoint, device, adapters)


def load_family(checkpoint: Checkpoint) -> "Family":
    with _loading("transformers", checkpoint, "cpu"):
        return checkpoint.family()


def load_for_training(checkpoint: Checkpoint, device: str) -> tuple["Family", Any]:
    import torch

    from earvox.engines.transformers_engine import dtype_for

    # float16 would need loss scaling.
    dtype = torch.float32 if dtype_for(device) == torch.float16 else dtype_for(device)
    family = load_family(checkpoint)
    with _loading("transformers", checkpoint, device):
        return family, family.load(dtype=dtype, device_map=device)


def load_encoder(checkpoint: Checkpoint, device: Device) -> "AudioEncoder":
    from earvox.engines.audio_encoder import AudioEncoder

    return AudioEncoder(*load_for_training(checkpoint, device))


@contextmanager
def _loading(library: str, checkpoint: Checkpoint, device: str) -> Iterator[None]:
    import transformers

    # Omni's configuration warns about its unused talker, and loading reports the talker's weights.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Damaged files, too little memory, a vLLM for other hardware…
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise UserError(
            f"{library} could not load {checkpoint.name} on {device} ({cause});"
            " check the model's files, --engine and --device"
        ) from error
