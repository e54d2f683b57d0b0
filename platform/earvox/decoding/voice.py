"""Silero's voice activity detector, for one stream."""

from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np

FRAME = 512  # samples
_CONTEXT = 64  # samples that each frame sees of the one before
_MODEL = "silero_vad/data/silero_vad_16k_sequence.onnx"


@cache
def _network() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    # The package's own loader imports torch, and cannot carry a state from one call to the next.
    model = str(distribution("silero-vad").locate_file(_MODEL))
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Detector:
    def __init__(self) -> None:
        self._held = np.zeros(_CONTEXT, np.float32)
        self.reset()

    def reset(self) -> None:
        """Forget what was heard. After loud speech, the network takes quiet speech for silence."""
        self._state = dict.fromkeys("hc", np.zeros((1, 1, 128), np.float32))

    def __call__(self, samples: np.ndarray) -> list[float]:
        """The probability of speech in each frame that these samples complete."""
        held = np.concatenate([self._held, samples])
        count = (len(held) - _CONTEXT) // FRAME
        self._held = held[count * FRAME :]
        if not count:
            return []
        frames = np.lib.stride_tricks.sliding_window_view(held, _CONTEXT + FRAME)[::FRAME]
        chances, *state = _network().run(None, {"input": frames.copy(), **self._state})
        self._state = dict(zip("hc", state, strict=True))
        return list(chances.ravel().tolist())
