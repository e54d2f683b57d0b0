"""From utterances to chains: anchor, agreements, commitments."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice, pairwise
from typing import Literal

from earvox.audio import RATE
from earvox.engine import Engine
from earvox.records import Chain, Rejection, Step
from earvox.synthesis import literal, shared
from earvox.synthesis.anchor import Anchor, Task, translate_whole

Method = Literal["shared", "literal"]
METHODS = {"shared": shared.agreements, "literal": literal.agreements}


@dataclass(frozen=True)
class AuditEntry:
    """An anchor that cleaning changed, quarantined or doubts."""

    id: str
    target_language: str
    anchor: str
    removed: str
    quarantine: str | None
    doubt: str | None


@dataclass
class Synthesis:
    chains: list[Chain] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    audit: list[AuditEntry] = field(default_factory=list)


def synthesize(
    engine: Engine, tasks: Sequence[Task], margins: Sequence[float], method: Method = "shared"
) -> Synthesis:
    """One chain for each task and margin, unless the task's anchor is quarantined."""
    result = Synthesis()
    anchors = [anchor for anchor in translate_whole(engine, tasks) if _admit(anchor, result)]
    for margin, agreements in METHODS[method](engine, anchors, margins).items():
        remaining = iter(agreements)
        for anchor in anchors:
            own = list(islice(remaining, len(anchor.task.blocks) - 1))
            result.chains.append(_chain(anchor, own, margin))
    return result


def _admit(anchor: Anchor, result: Synthesis) -> bool:
    name, language, c = anchor.task.utterance.id, anchor.task.pair.target, anchor.cleaning
    if c.removed or c.quarantine or c.doubt:
        entry = AuditEntry(name, language, anchor.original, c.removed, c.quarantine, c.doubt)
        result.audit.append(entry)
    if c.quarantine:
        result.rejections.append(Rejection(name, f"quarantined: {c.quarantine}", language))
    return not c.quarantine


def _chain(anchor: Anchor, agreements: list[int], margin: float) -> Chain:
    task = anchor.task
    commitments = accumulate([0, *agreements, len(anchor.units)], max)
    ends = accumulate(len(block.samples) for block in task.blocks)
    steps = tuple(
        Step(end / RATE, "".join(anchor.units[before:after]))
        for end, (before, after) in zip(ends, pairwise(commitments), strict=True)
    )
    return Chain(task.utterance, task.pair.target, steps, margin)
