"""Real DeepSpeed on two CPU workers, against one worker without it."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist

from earvox.engines.loading import load_for_training
from earvox.learner import optimizers
from earvox.learner.adapter import AdapterLearner
from earvox.models.checkpoint import find
from earvox.training.plan import Plan

CASES = [
    ("miniature", 0, False),
    ("miniature", 2, False),
    ("miniature", 2, True),
    ("miniature", 3, False),
    ("miniature", 3, True),
    ("openai/whisper-tiny", 3, False),
]


def learner(name, passes, stage=0, offload=False):
    plan = Plan("single-turn", 2.0, 4, 3, 1e-3, 4, 0.5, 0, 1)
    zero = partial(optimizers.Zero, passes=passes, stage=stage, offload=offload)
    optimizer = zero if stage else partial(optimizers.Plain, passes=passes)
    return AdapterLearner(*load_for_training(find(name), "cpu"), plan, optimizer)


def work(rank, port, out):
    """Takes over after the first update. One of the four passes has no chains."""
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "MASTER_PORT": port}
    os.environ.update({name: str(value) for name, value in place.items()}, MASTER_ADDR="127.0.0.1")
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    results, (examples, saved) = {}, torch.load(out / "given.pt", weights_only=False)
    for name, stage, offload in CASES:
        one, own = learner(name, 2, stage, offload), examples[name]
        one.restore(saved[name], 2)
        passes = [own[2:], []] if rank else [own[:1], own[1:2]]
        results[name, stage, offload] = [one.learn(passes).loss for _ in range(2)], one.state()
    torch.save(results, out / f"{rank}.pt")


def test_workers_stages_and_restarts_give_the_weights_of_one_plain_worker(encoded, tmp_path):
    from support import free_port, require  # The workers run this file without tests/ on the path.

    require("deepspeed")
    examples, saved, expected = {}, {}, {}
    for name in {name for name, _, _ in CASES}:
        alone, examples[name] = learner(name, 1), encoded(name)[1:]
        alone.learn([examples[name]])
        saved[name] = alone.state()
        expected[name] = [alone.learn([examples[name]]).loss for _ in range(2)], alone.state()
    torch.save((examples, saved), tmp_path / "given.pt")
    command = [sys.executable, __file__, str(free_port()), tmp_path]
    workers = [subprocess.Popen([*command, str(rank)]) for rank in range(2)]
    try:
        assert [worker.wait(timeout=240) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    for rank in range(2):
        for case, (losses, state) in torch.load(tmp_path / f"{rank}.pt").items():
            torch.testing.assert_close(
                losses, expected[case[0]][0], atol=0, rtol=1e-4, msg=str(case)
            )
            torch.testing.assert_close(
                state, expected[case[0]][1], atol=5e-5, rtol=0, msg=str(case)
            )


if __name__ == "__main__":
    work(int(sys.argv[3]), sys.argv[1], Path(sys.argv[2]))
