"""Nine thresholds in one sweep, beside nine batched runs and beside SimulEval.

All three use earvox's engine, loaded before the clock starts, and none scores its output.
"""

import gc
import itertools
import logging
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import enlarge
from earvox import Translator
from earvox.corpora import read_corpora
from earvox.decoding.noise import LeadIn
from earvox.decoding.rollouts import Recording, roll_out
from earvox.decoding.session import Setup
from earvox.pipelines.job import batch_size
from earvox.policies import Confidence
from harness import Contender, batches, compare

_marks = itertools.count(1)


def _unseen(samples: np.ndarray, mark: int) -> np.ndarray:
    """Separate runs share no cache. An inaudible change to each block gives them that here."""
    samples[::8000] += mark * 1e-7
    return samples


def run(translator: Translator, setups: list[Setup], size: int, manifest: Path) -> list[Any]:
    mark, rollouts = next(_marks), []
    for batch in batches(manifest, size):
        recordings = [Recording(u, _unseen(samples, mark), setups) for u, samples in batch]
        rollouts += roll_out(translator.engine, recordings, LeadIn())
    return rollouts


def separately(translator: Translator, setups: list[Setup], size: int, manifest: Path) -> list[Any]:
    return [rollout for setup in setups for rollout in run(translator, [setup], size, manifest)]


def simuleval(translator: Translator, setups: list[Setup], manifest: Path) -> None:
    from simuleval.evaluator import build_evaluator
    from simuleval.utils.agent import build_system_args

    from earvox.integrations import simuleval_agent

    logging.getLogger("simuleval").setLevel(logging.ERROR)
    simuleval_agent.Translator = lambda **_: translator
    files = [utterance.audio.uri for utterance in read_corpora([manifest])]
    (listing := manifest.with_name("source.txt")).write_text("\n".join(files))
    for setup in setups:
        sys.argv[1:] = [
            f"--agent-class={simuleval_agent.__name__}.EarvoxAgent",
            *(f"--source={listing}", f"--target={listing}", "--source-segment-size=2000"),
            *("--earvox-to=de", f"--earvox-protocol={setup.point.protocol}"),
            *("--earvox-policy=confidence", f"--earvox-value={setup.point.value}"),
            *(f"--output={manifest.with_name('simuleval')}", "--no-scoring", "--no-progress-bar"),
        ]
        agent, arguments = build_system_args()
        evaluator, mark = build_evaluator(arguments), next(_marks)
        for instance in evaluator.instances.values():
            instance.samples[::8000] = [x + mark * 1e-7 for x in instance.samples[::8000]]
        evaluator(agent)


@click.command()
@click.option("--engine", type=click.Choice(["transformers", "vllm"]), default="transformers")
@click.option("--model", default="miniature")
@click.option("--adapter", help="A trained one makes the thresholds' histories differ.")
@click.option("--protocol", type=click.Choice(["single-turn", "multi-turn"]))
@click.option("--count", default=128)
@click.option("--repeats", default=3)
@click.option("--simuleval", "with_simuleval", is_flag=True)
def main(
    engine: Any,
    model: str,
    adapter: str | None,
    protocol: str | None,
    count: int,
    repeats: int,
    with_simuleval: bool,
) -> None:
    enlarge.prepare(model)
    translator = Translator(model, adapter=adapter, engine=engine)
    opened = partial(translator.session, "de", protocol=protocol, policy=Confidence.name)
    setups = [opened(value=value).setup for value in Confidence.swept]
    gc.freeze()
    size, work = translator.checkpoint.abilities.batch_size, translator.engine.work
    contenders = [
        Contender(
            "one sweep", partial(run, translator, setups, batch_size(size, len(setups))), work
        ),
        Contender("nine batched runs", partial(separately, translator, setups, size), work),
    ]
    if count > size:
        doubled = partial(separately, translator, setups, 2 * size)
        contenders.append(Contender("nine runs in double batches", doubled, work))
    if with_simuleval:
        contenders.append(Contender("SimulEval", partial(simuleval, translator, setups), work))
    title = f"Nine thresholds on {engine}"
    rollouts = compare(title, contenders, count, repeats)[0]
    distinct = len({(rollout.utterance.id, rollout.steps) for rollout in rollouts})
    click.echo(f"Distinct traces among an utterance's nine: {distinct / count:.1f}\n")


if __name__ == "__main__":
    main()
