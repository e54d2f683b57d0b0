"""Train a multi-turn adapter for the miniature with a plain PEFT loop, for sweep.py.

The base miniature is so sure of itself that its nine thresholds write the same text, which makes
sharing look better than it is.
"""

import json
import random
from pathlib import Path
from typing import Any

import click
import peft
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from earvox.blocks import Block, cut
from earvox.engines.transformers_engine import TransformersEngine
from earvox.models.checkpoint import find
from earvox.prompts import MULTI_TURN, Pair, Turn
from earvox.records import Chain
from earvox.synthesis.anchor import Task
from earvox.synthesis.chains import synthesize
from harness import batches, fresh_corpus

PAIR, CHAINS, UPDATES, ROWS, IGNORED = Pair("en", "de"), 600, 400, 8, -100


@torch.no_grad()
def training_row(family: Any, model: Any, task: Task, chain: Chain) -> tuple[Tensor, Tensor]:
    """Embeddings and labels. Each step's tokens and its closing token are supervised."""
    prompter, turns, supervised = family.prompter, [], set()
    for block, step in zip(task.blocks, chain.steps, strict=True):
        prompt = prompter.multi_turn(PAIR, turns, block, final=step is chain.steps[-1])
        turns.append(Turn(block, prompter.answer(step.text, first=not turns)))
        items = (*prompt, *turns[-1].tokens, prompter.vocabulary.closing)
        supervised |= set(range(len(prompt), len(items)))
    heard, table = iter(family.encode(model, task.blocks)), model.get_input_embeddings().weight
    parts = [next(heard) if isinstance(item, Block) else table[item, None] for item in items]
    labels = [
        items[at] if at in supervised else IGNORED for at, part in enumerate(parts) for _ in part
    ]
    return torch.cat(parts), torch.tensor(labels)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def main(folder: Path) -> None:
    torch.manual_seed(0)
    family, rng = find("miniature").family(), random.Random(0)
    model = family.load(dtype=torch.float32)
    with fresh_corpus(CHAINS, seed=1) as manifest:
        (recordings,) = batches(manifest, CHAINS)
    tasks = {u.id: Task(u, PAIR, cut(samples)) for u, samples in recordings}
    chains = synthesize(TransformersEngine(family, model), list(tasks.values()), [0.0]).chains
    rows = [training_row(family, model, tasks[chain.utterance.id], chain) for chain in chains]
    config = peft.LoraConfig(r=32, lora_alpha=64, target_modules=r"model\.layers\..*_proj")
    adapted = peft.get_peft_model(model, config)
    optimizer = torch.optim.AdamW([p for p in adapted.parameters() if p.requires_grad], 2e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, UPDATES)
    for _ in range(UPDATES):
        inputs, labels = zip(*rng.sample(rows, ROWS), strict=True)
        hidden = model.model(inputs_embeds=pad_sequence(inputs, True), use_cache=False)[0]
        wanted = pad_sequence(labels, True, IGNORED)[:, 1:]
        logits = model.lm_head(hidden[:, :-1][wanted != IGNORED])
        torch.nn.functional.cross_entropy(logits, wanted[wanted != IGNORED]).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    adapted.save_pretrained(folder, save_embedding_layers=False)
    (folder / "earvox.json").write_text(
        json.dumps({"base_model": "miniature", "protocol": MULTI_TURN})
    )


if __name__ == "__main__":
    main()
