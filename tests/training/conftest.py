from functools import cache

import pytest

from earvox.blocks import cut
from earvox.engines.loading import load_encoder
from earvox.models.checkpoint import find
from earvox.prompts import Pair
from earvox.records import AudioSource, Utterance
from earvox.synthesis.anchor import Task
from earvox.synthesis.chains import synthesize
from earvox.training.examples import Example
from earvox.training.rows import Lesson, encoded_blocks, live_blocks
from support import speeches


@pytest.fixture(scope="session")
def lessons(transformers_engine):
    """Real chains and their audio. The second has a merged tail, and the third none at all."""
    spoken = [speech.samples for speech in speeches(4, seed=90, clauses=2)]
    recordings = [spoken[0][:84_000], spoken[1][:68_000], spoken[2][:64_000], spoken[3][:20_000]]
    found = []
    for samples, to in zip(recordings, ["de", "de", "zh", "de"], strict=True):
        task = Task(Utterance("", AudioSource("")), Pair("en", to), cut(samples))
        (chain,) = synthesize(transformers_engine, [task], [0.0]).chains
        deltas = [step.text for step in chain.steps]
        found.append((Lesson(task.pair, live_blocks(samples, 2.0), deltas), samples))
    return found


@pytest.fixture(scope="session")
def encoded(lessons):
    """The lessons as a worker gets them, for a model."""

    @cache
    def examples(name):
        encoder, found = load_encoder(find(name), "cpu"), []
        for draw, (lesson, samples) in enumerate(lessons):
            states = encoder(encoded_blocks(encoder.prompter, lesson.blocks))
            stored = [*map(len, states)], b"".join(part.tobytes() for part in states)
            found.append(Example(draw, lesson.pair, lesson.deltas, len(samples), *stored))
        return found

    return examples
