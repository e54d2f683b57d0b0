"""How well a model's confidence foretells where the base model's chains write on or stop."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from earvox.engine import Engine, ProposalRequest
from earvox.prompts import Prompt, Prompter, Turn, prompt_at
from earvox.records import Chain
from earvox.synthesis.anchor import Task
from earvox.synthesis.chains import synthesize

EARLY_SHARE = 1 / 3
Row = dict[str, Any]  # in the schema traces.CALIBRATION


def calibrate(
    engine: Engine, tasks: Sequence[Task], systems: Sequence[tuple[str, str]]
) -> list[Row]:
    """A row for each position of each task's chain, under each (adapter, protocol)."""
    by_key = {(task.utterance.id, task.pair.target): task for task in tasks}
    requests, rows = [], []
    for chain in synthesize(engine, tasks, [0.0]).chains:
        task = by_key[chain.utterance.id, chain.target_language]
        for adapter, protocol in systems:
            for prompt, row in _positions(engine.prompter, protocol, task, chain):
                requests.append(ProposalRequest(prompt, 1, adapter=adapter))
                rows.append(row | {"adapter": adapter, "protocol": protocol})
    return [
        row | {"probability": (1 + math.tanh(choice.margin / 2)) / 2}  # the sigmoid
        for row, (choice,) in zip(rows, engine.propose(requests), strict=True)
    ]


def _positions(
    prompter: Prompter, protocol: str, task: Task, chain: Chain
) -> Iterator[tuple[Prompt, Row]]:
    """The last boundary is left out: there every policy writes to the end."""
    turns: list[Turn] = []
    for block, step in zip(task.blocks, chain.steps[:-1], strict=False):
        prompt = prompt_at(prompter, protocol, task.pair, turns, block, final=False)
        tokens = prompter.answer(step.text, first=not any(turn.tokens for turn in turns))
        for count in range(len(tokens) + 1):
            yield (
                prompt + tokens[:count],
                {
                    "id": task.utterance.id,
                    "target_language": chain.target_language,
                    "end_seconds": step.end_seconds,
                    "early": step.end_seconds <= EARLY_SHARE * chain.duration_seconds,
                    "label": count < len(tokens),
                },
            )
        turns.append(Turn(block, tokens))
