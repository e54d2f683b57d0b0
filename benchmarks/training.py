"""Training beside the transformers Trainer, in the same processes and under the same ZeRO stage.

    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 benchmarks/training.py

The clock runs from the first update to the last, and for earvox also while it encodes the audio.
"""

import gc
import os
import statistics
import time
from functools import partial
from typing import Any

import click
import torch
import torch.distributed as dist
import transformers as hf

import enlarge
import figures
import stock_training
from earvox.blocks import cut
from earvox.engines.loading import load_encoder, load_engine, load_for_training
from earvox.learner import optimizers
from earvox.learner.adapter import AdapterLearner
from earvox.models.checkpoint import Checkpoint, find
from earvox.prompts import MULTI_TURN, SINGLE_TURN, Pair
from earvox.synthesis.anchor import Task
from earvox.synthesis.chains import synthesize
from earvox.training.examples import Example
from earvox.training.order import Order
from earvox.training.plan import Plan
from earvox.training.rows import Lesson, live_blocks
from harness import batches, fresh_corpus

PAIR = Pair("en", "de")
DEVICE = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
BATCH = 8 if DEVICE == "cpu" else 64


def fresh_lessons(count: int) -> tuple[list[Lesson], list[int]]:
    """With their lengths in samples. The miniature writes the chains, whichever model learns."""
    with fresh_corpus(count) as manifest:
        (recordings,) = batches(manifest, count)
    tasks = [Task(utterance, PAIR, cut(samples)) for utterance, samples in recordings]
    heard = {utterance.id: samples for utterance, samples in recordings}
    chains = synthesize(load_engine(find("miniature"), "transformers"), tasks, [0.0]).chains
    return [
        Lesson(PAIR, live_blocks(heard[c.utterance.id], 2.0), [step.text for step in c.steps])
        for c in chains
    ], [len(heard[c.utterance.id]) for c in chains]


def ours(
    checkpoint: Checkpoint, plan: Plan, lessons: list[Lesson], samples: list[int], zero: bool
) -> tuple[float, float]:
    """The seconds, and the decoder's floating-point operations a second in the updates alone."""
    rank, workers = dist.get_rank(), dist.get_world_size()
    order = Order(samples, BATCH, checkpoint.abilities.habits.micro_batch, workers, 0)
    kind = partial(optimizers.Zero, stage=2, offload=False) if zero else optimizers.Plain
    family, model = load_for_training(checkpoint, DEVICE)
    layers, head = (
        sum(p.numel() for p in m.parameters()) for m in (model.model.layers[:-1], model.lm_head)
    )
    learner = AdapterLearner(family, model, plan, partial(kind, passes=order.passes))
    encoder, parts = load_encoder(checkpoint, DEVICE), [None] * workers
    dist.barrier()
    started, own = time.perf_counter(), range(rank, len(lessons), workers)
    states = iter(encoder([block for index in own for block in lessons[index].blocks]))
    dist.all_gather_object(parts, {i: [next(states) for _ in lessons[i].blocks] for i in own})
    stored = {index: own for part in parts for index, own in part.items()}

    def example(draw: int) -> Example:
        own = stored[index := order.chain(draw)]
        data = b"".join(part.tobytes() for part in own)
        return Example(draw, PAIR, lessons[index].deltas, samples[index], [*map(len, own)], data)

    encoded, operations = time.perf_counter(), 0
    for update in range(plan.updates):
        done = learner.learn([list(map(example, draws)) for draws in order.draws(update, rank)])
        # A frozen weight takes a product and a sum on the way forward, and again on the way back.
        # The last layer, attention and LoRA itself are left out.
        operations += 4 * (layers * done.positions + head * done.supervised_tokens)
    ended = time.perf_counter()
    return ended - started, operations / (ended - encoded)


class _Clock(hf.TrainerCallback):
    def on_train_begin(self, *_: Any, **__: Any) -> None:
        dist.barrier()
        self.started = time.perf_counter()


def stock(
    checkpoint: Checkpoint, plan: Plan, lessons: list[Lesson], epochs: int, zero: bool
) -> float:
    rows = [row for lesson in lessons for row in stock_training.rows(lesson, plan.protocol)]
    dtype = torch.float32 if DEVICE == "cpu" else torch.bfloat16
    trainer = stock_training.trainer(
        stock_training.adapted(checkpoint, plan, dtype),
        stock_training.Collator(checkpoint),
        rows,
        round(BATCH * len(rows) / len(lessons) / dist.get_world_size()),
        epochs,
        zero,
    )
    trainer.add_callback(clock := _Clock())
    trainer.train()
    if zero and not trainer.is_deepspeed_enabled:
        raise click.ClickException("the Trainer ran without DeepSpeed")
    return time.perf_counter() - clock.started


@click.command()
@click.option("--model", default="miniature", help="An Omni model.")
@click.option("--count", default=64)
@click.option("--epochs", default=3, help="The paper trains for 2.75.")
@click.option("--repeats", default=3)
@click.option("--zero/--no-zero", default=True, help="The latter needs no DeepSpeed.")
def main(model: str, count: int, epochs: int, repeats: int, zero: bool) -> None:
    enlarge.prepare(model)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo" if DEVICE == "cpu" else "nccl")
    checkpoint, found = find(model), {MULTI_TURN: [], SINGLE_TURN: []}
    for size, passes in [(2 * dist.get_world_size(), 1)] + [
        (count, epochs)
    ] * repeats:  # The first warms up.
        lessons, samples = fresh_lessons(size)
        for protocol, seconds in found.items():
            plan = Plan(protocol, 2.0, max(1, passes * size // BATCH), BATCH, 1e-4, 32, 0.0, 0, 1)
            gc.collect()  # The last round's models are in cycles.
            gc.freeze()
            mine = ours(checkpoint, plan, lessons, samples, zero)
            seconds.append((*mine, stock(checkpoint, plan, lessons, passes, zero)))
    for protocol, (_, *seconds) in found.items() if dist.get_rank() == 0 else ():
        mine, operations, theirs = map(statistics.median, zip(*seconds, strict=True))
        figures.state(
            f"Training, {protocol}, {count} utterances",
            f"{epochs * count / mine:.2f} a second ({operations / 1e9:,.0f} GFLOP/s)",
            f"the Trainer: {epochs * count / theirs:.2f} a second",
            [theirs / mine for mine, _, theirs in seconds],
        )


if __name__ == "__main__":
    main()
