"""The model and engine of a job: as asked, else as in the run that it resumes, else the
defaults for this cluster."""

import logging
from collections.abc import Collection, Sequence
from typing import Any

from earvox.engines import EngineName, check_engine, default_engine
from earvox.errors import UserError
from earvox.models import checkpoint, defaults
from earvox.models.adapter import Adapter
from earvox.models.checkpoint import Checkpoint
from earvox.models.wait_policy import WaitPolicy
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.settings import ModelChoice
from earvox.prompts import Pair

log = logging.getLogger(__name__)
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
    if settings.model:
        return checkpoint.find(settings.model)
    if base := defaults.base_of(adapters, wait_policy):
        return base
    on_gpu = cluster.device(settings.device) == "cuda"
    name = checkpoint.default_model(cluster.gpu_bytes(settings.tensor_parallel) if on_gpu else 0)
    log.info("No --model was given; taking %s.", name)
    return checkpoint.find(name)


def check_trained(model: Checkpoint, parts: Sequence[Adapter | WaitPolicy | None]) -> list[str]:
    """That they belong to the model. Returns what workers open to load them all."""
    for part in (trained := [part for part in parts if part]):
        part.check_base(model)
    return [*model.places, *(part.uri for part in trained)]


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
    config = model.read("config.json")
    text = config.get("thinker_config", {}).get("text_config", config)
    heads = text.get("num_attention_heads") or text.get("decoder_attention_heads", 1)
    if heads % settings.tensor_parallel:
        raise UserError(f"--tensor-parallel has to divide the model's {heads} attention heads")
    return engine
