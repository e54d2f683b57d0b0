"""Groups of options that several commands share."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from earvox.errors import UserError
from earvox.lists import comma_list

Decorator = Callable[[Any], Any]


class CommaList(click.ParamType):
    name = "a,b"

    def convert(self, value: Any, param: Any, ctx: Any) -> list[str]:
        if not (items := comma_list(value)):
            self.fail("the list is empty.", param, ctx)
        return items


def group(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda wrapped, option: option(wrapped), options[::-1], command)


corpus = group(
    click.argument("corpora", nargs=-1, metavar="[CORPUS]..."),
    click.option("--split", help="Which of a published corpus's splits, such as train or test."),
    click.option("--limit", type=int, help="Take at most this many utterances of each corpus."),
    click.option("--min-seconds", type=float, help="Reject shorter recordings.  [default: 0.2]"),
    click.option(
        "--max-seconds",
        type=float,
        help="Reject longer recordings.  [default: 120, or 30 for Whisper; 12 h in a sweep]",
    ),
)

hardware = group(
    click.option(
        "--engine",
        type=click.Choice(["auto", "vllm", "transformers"]),
        help="auto is vLLM on a GPU and transformers elsewhere.",
    ),
    click.option(
        "--device",
        type=click.Choice(["auto", "cpu", "cuda"]),
        help="auto takes a GPU if there is one.",
    ),
)

model = group(
    click.option(
        "--model",
        help="A hub name, a folder or `miniature`."
        "  [default: Qwen2.5-Omni-7B if a GPU can hold it, else whisper-small]",
    ),
    click.option(
        "--from", "source", help="The spoken language, unless the corpus names it.  [default: en]"
    ),
    hardware,
    click.option(
        "--block-seconds",
        type=float,
        help="The time between boundaries.  [default: as trained, or 2]",
    ),
)

wait_policy = click.option(
    "--wait-policy", metavar="DIR", help="For the learned policy.  [default: a Bestow's own]"
)
POLICIES = "confidence, wait-k, suffix-deletion, local-agreement, fixed, alignatt, learned, offline"

decoding = group(
    wait_policy,
    click.option(
        "--protocol",
        type=click.Choice(["single-turn", "multi-turn"]),
        help="[default: the adapter's, else single-turn]",
    ),
    click.option(
        "--policy",
        help=f"{POLICIES}."
        "  [default: learned with a wait policy, confidence with an adapter, else local-agreement]",
    ),
    click.option("--value", type=float, help="The policy's threshold or count."),
    click.option(
        "--vad/--no-vad",
        default=True,
        show_default=True,
        help="End sentences at pauses, and keep silence from the model.",
    ),
)

scale = group(
    click.option("--replicas", type=int, help="Copies of the model.  [default: as many as fit]"),
    click.option("--tensor-parallel", type=int, help="GPUs for each vLLM replica.  [default: 1]"),
    click.option("--batch-size", type=int, help="Utterances that a replica takes at once."),
)

fitting = group(
    click.option("--seed", type=int, help="[default: 0]"),
    click.option("--workers", type=int, help="[default: one for each GPU; 2 on CPUs]"),
    click.option(
        "--micro-batch", type=int, help="Chains in a worker's pass; fewer need less memory."
    ),
    click.option(
        "--zero",
        type=int,
        metavar="STAGE",
        help="DeepSpeed's ZeRO stage, or 0 for none.  [default: 2 if it is installed]",
    ),
    click.option("--offload", is_flag=True, help="Keep what ZeRO shards in the CPU's memory."),
    click.option("--checkpoint-every", type=int, metavar="UPDATES", help="[default: at most 100]"),
    click.option(
        "--loggers",
        type=CommaList(),
        help="tensorboard, csv, json, mlflow, wandb.  [default: the first two]",
    ),
    hardware,
)


def require(given: dict[str, Any], **examples: str) -> None:
    for name, example in examples.items():
        if not given[name]:
            raise UserError(f"--{name} is missing; add it, as in --{name} {example}")
