"""The model and engine of a job: as asked, else as in the run that it resumes, else the
defaults for this cluster."""

from collections.abc import Collection, Sequence
from typing import Any

from earvox.engines import EngineName, check_engine, default_engine
from earvox.errors import UserError
from earvox.models import checkpoint, defaults
from earvox.models.abilities import text_config
from earvox.models.adapter import Adapter
from earvox.models.checkpoint import Checkpoint
from earvox.models.wait_policy import WaitPolicy
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.settings import ModelChoice
from earvox.prompts import Pair

Record = dict[str, Any] | None  # the earlier run's run.json


def choose_model(
    settings: ModelChoice,
    earlier: Record,
    cluster: Cluster,
    adapters: Sequence[Adapter],
    wait_policy: WaitPolicy | None,
) -> Checkpoint:
    if earlier and settings.model in (None, earlier["settings"]["model"]):
        return checkpoint.find(earlier["settings"]["model"], earlier["model_revision"])

    def gpu_bytes() -> int:
        on_gpu = cluster.device(settings.device) == "cuda"
        return cluster.gpu_bytes(settings.tensor_parallel) if on_gpu else 0

    return defaults.model(settings.model, adapters, wait_policy, gpu_bytes)


def check_languages(model: Checkpoint, sources: Collection[str], targets: Sequence[str]) -> None:
    """Refuse a target that no recording can reach. Single recordings are rejected later."""
    for target in targets:
        refusals = [model.abilities.refusal(Pair(source, target)) for source in sorted(sources)]
        if all(refusals):
            raise UserError(f"--to {target} with {model.name}: {refusals[0]}")


def choose_engine(
    settings: ModelChoice, earlier: Record, cluster: Cluster, model: Checkpoint
) -> EngineName:
    if settings.engine != "auto":
        engine = settings.engine
    elif earlier:
        engine = earlier["settings"]["engine"]
    else:
        engine = default_engine(model, cluster.device(settings.device))
    check_engine(engine, model)
    if settings.tensor_parallel > 1 and engine != "vllm":
        raise UserError("--tensor-parallel needs --engine vllm")
    text = text_config(model.read("config.json"))
    heads = text.get("num_attention_heads") or text.get("decoder_attention_heads", 1)
    if heads % settings.tensor_parallel:
        raise UserError(f"--tensor-parallel has to divide the model's {heads} attention heads")
    return engine
