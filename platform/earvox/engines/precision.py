"""The number formats and kernels that each device gets."""

import torch

# On an H100 torch prefers it, but it plans anew for each shape, and ours rarely repeat.
torch.backends.cuda.enable_cudnn_sdp(False)


def dtype_for(device: str, *, training: bool = False) -> torch.dtype:
    """Half precision on a GPU only: without hardware support it is hundreds of times slower."""
    if device == "cpu":
        return torch.float32
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float32 if training else torch.float16  # Training would need loss scaling.


def autocast_for(device: torch.device) -> torch.autocast:
    """The precision in which a wait policy is both trained and run."""
    half = dtype_for(device.type, training=True) == torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16, enabled=half)
