"""Loading models, with their libraries imported only then and their failures in one line."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from earvox.engine import Engine, Waiter
from earvox.engines import Device, EngineName, check_engine
from earvox.errors import UserError
from earvox.models.abilities import BESTOW
from earvox.models.adapter import Adapter
from earvox.models.checkpoint import Checkpoint, Pretrained
from earvox.models.wait_policy import WaitPolicy
from earvox.vocabulary import Vocabulary

if TYPE_CHECKING:
    from earvox.engines.aligner import Aligner
    from earvox.engines.audio_encoder import AudioEncoder
    from earvox.engines.ears import Ears
    from earvox.models.family import Family

Loaded = TypeVar("Loaded")


def started(load: Callable[[], Loaded], threads: int) -> Loaded:
    """What a worker holds for the rest of its life."""
    import torch

    torch.set_num_threads(threads)
    loaded = load()
    gc.freeze()  # Otherwise each full collection walks all of the libraries' objects.
    return loaded


def load_engine(
    checkpoint: Checkpoint,
    name: EngineName,
    device: Device = "cpu",
    tensor_parallel: int = 1,
    adapters: Sequence[Adapter] = (),
) -> Engine:
    check_engine(name, checkpoint)
    with loading(name, checkpoint, device):
        if name == "vllm":
            from earvox.engines.vllm_engine import VllmEngine

            return VllmEngine(checkpoint, device, tensor_parallel, adapters)
        from earvox.engines.precision import dtype_for
        from earvox.engines.transformers_engine import TransformersEngine

        if checkpoint.abilities.family == BESTOW:
            from earvox.engines.bestow_engine import BestowEngine

            return BestowEngine(checkpoint.family(), device, dtype_for(device))
        return TransformersEngine.load(checkpoint, device, adapters)


def load_family(checkpoint: Checkpoint) -> "Family":
    with loading("transformers", checkpoint, "cpu"):
        return checkpoint.family()


def load_for_training(checkpoint: Checkpoint, device: str) -> tuple["Family", Any]:
    from earvox.engines.precision import dtype_for

    family = load_family(checkpoint)
    with loading("transformers", checkpoint, device):
        return family, family.load(dtype=dtype_for(device, training=True), device_map=device)


def load_ears(checkpoint: Checkpoint, device: str) -> tuple[Vocabulary, "Ears"]:
    """All that a wait policy needs of the model that it stands in front of."""
    from earvox.engines.ears import ConformerEars, TowerEars
    from earvox.models.bestow.family import Bestow

    with loading("transformers", checkpoint, device):
        family: Any = checkpoint.family()
        if isinstance(family, Bestow):
            return family.prompter.vocabulary, ConformerEars(family.load_encoder(device))
        return family.prompter.vocabulary, TowerEars(family, device)


def load_waiter(
    policy: WaitPolicy, checkpoint: Checkpoint, device: str, engine: Engine | None = None
) -> Waiter:
    """It shares the speech encoder of an `engine` that lets it, and otherwise loads its own."""
    from earvox.engines.waiter import LocalWaiter

    ears = getattr(engine, "ears", None) or load_ears(checkpoint, device)[1]
    with loading("torch", Pretrained(policy.uri, policy.revision), device):
        return LocalWaiter(policy, ears, device)


def load_aligner(speech: Pretrained, words: Pretrained, device: Device) -> "Aligner":
    from earvox.engines.aligner import Aligner

    with loading("transformers", Pretrained(f"{speech.name} and {words.name}", ""), device):
        return Aligner(speech, words, device)


def load_encoder(checkpoint: Checkpoint, device: Device) -> "AudioEncoder":
    from earvox.engines.audio_encoder import AudioEncoder

    return AudioEncoder(*load_for_training(checkpoint, device))


@contextmanager
def loading(library: str, checkpoint: Pretrained, device: str) -> Iterator[None]:
    gc.disable()  # Its passes over the libraries' objects slow their import.
    try:
        import transformers

        # Omni's configuration warns about its unused talker, and loading reports its weights.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        yield
    except UserError:
        raise
    except Exception as error:  # Damaged files, too little memory, a vLLM for other hardware…
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise UserError(
            f"{library} could not load {checkpoint.name} on {device} ({cause});"
            " check the model's files, --engine and --device"
        ) from error
    finally:
        gc.enable()
