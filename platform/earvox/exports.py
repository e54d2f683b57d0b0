"""A sweep as the files that SimulEval and OmniSTEval score: one folder for each row of scores."""

import hashlib
import json
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from typing import Any

from earvox import storage, traces, uris
from earvox.errors import UserError
from earvox.metrics import latency, longform, quality, sweep
from earvox.metrics.series import case_of
from earvox.records import OperatingPoint, Rollout
from earvox.runs.folder import RunFolder

INDEX = "export.json"
ELAPSED = {
    "live": "when a live listener sees the text: each step starts once its audio has arrived and"
    " the step before it has finished",
    "cumulative": "the delay plus all computation since the audio began, as SimulEval measures it",
}
Instance = dict[str, Any]


@dataclass(frozen=True)
class Export:
    target_language: str
    point: OperatingPoint
    uri: str
    utterances: int
    empty: int
    own_references: int  # the model's offline translations
    left_out: int  # for an empty reference, by whose length the tools would divide
    commands: list[str]  # that score it; none where the tool cannot


def export(folder: RunFolder, tool: str, out: str, elapsed: str = "live") -> list[Export]:
    out = uris.absolute(out)
    about = {"sweep": folder.uri, "format": tool, "elapsed": elapsed}
    _check_same(out, about)
    groups = _groups(folder)
    try:
        exports = [_write(rollouts, tool, out, elapsed) for rollouts in groups]
        index = about | {"elapsed_means": ELAPSED[elapsed], "folders": [*map(asdict, exports)]}
        _write_lines(uris.join(out, INDEX), [json.dumps(index, indent=2)])
    except OSError as error:
        raise UserError(
            f"cannot write to {out} ({error.strerror or error}); change --out"
        ) from error
    return exports


def _groups(folder: RunFolder) -> list[list[Rollout]]:
    sweep.check(folder)
    groups: dict[tuple[str, OperatingPoint], list[Rollout]] = defaultdict(list)
    for table in folder.tables():
        for rollout in traces.rollouts(table):
            groups[rollout.target_language, rollout.point].append(rollout)
    if not groups:
        raise UserError(f"{folder.uri} has no traces yet; let `earvox sweep` finish there first")
    return [groups[key] for key in sorted(groups, key=_order)]


def instance(index: int, rollout: Rollout, elapsed: str) -> Instance:
    """A line of SimulEval's log, which is also OmniSTEval's short form. Times are milliseconds."""
    language, start = rollout.target_language, rollout.speech_start_seconds
    units = latency.latency_units(rollout.text, language)
    return {
        "index": index,
        "id": rollout.utterance.id,
        "prediction": ("" if latency.unit_name(language) == "char" else " ").join(units),
        "delays": [*map(_milliseconds, latency.emissions(rollout, start))],
        "elapsed": [*map(_milliseconds, _elapsed(rollout, elapsed))],
        "elapsed_kind": elapsed,
        "prediction_length": len(units),
        "reference": case_of(rollout).reference,
        "source": [rollout.utterance.audio.uri],
        "source_length": _milliseconds(rollout.duration_seconds - start),
    }


def _elapsed(rollout: Rollout, kind: str) -> list[float]:
    if kind == "live":
        return latency.emissions(rollout, rollout.speech_start_seconds, rollout.compute_seconds)
    spent = zip(rollout.steps, accumulate(rollout.compute_seconds), strict=True)
    steps = tuple(replace(step, end_seconds=step.end_seconds + total) for step, total in spent)
    return latency.emissions(replace(rollout, steps=steps), rollout.speech_start_seconds)


def _milliseconds(seconds: float) -> float:
    # SimulEval's ATD would take a rounding error for one more piece of speech.
    return round(1000 * seconds, 6)


def _write(rollouts: Sequence[Rollout], tool: str, out: str, elapsed: str) -> Export:
    language, point = rollouts[0].target_language, rollouts[0].point
    kept = (rollout for rollout in rollouts if case_of(rollout).reference.strip())
    ordered = sorted(kept, key=lambda rollout: rollout.utterance.id)
    instances = [instance(index, rollout, elapsed) for index, rollout in enumerate(ordered)]
    name = uris.join(_safe(language), _name(point))
    # The tools read local files only, so an export to S3 gets commands for a copy of it.
    local = name if out.startswith(uris.S3) else uris.join(out, name)
    if any(map(longform.has_sentences, ordered)):
        files, commands = _talks(ordered, instances, tool, local)
    else:
        files, commands = FORMATS[tool](instances, language, local)
    for file, lines in files.items():
        _write_lines(uris.join(out, name, file), lines)
    empty = sum(not line["delays"] for line in instances)
    own = sum(case_of(rollout).stand_in for rollout in ordered)
    counts = len(ordered), empty, own, len(rollouts) - len(ordered)
    return Export(language, point, uris.join(out, name), *counts, commands)


Layout = tuple[dict[str, Iterable[str]], list[str]]  # each file's lines, and the commands


def _simuleval(instances: Sequence[Instance], language: str, folder: str) -> Layout:
    config = ["source_type: speech", "target_type: text"]
    files: dict[str, Iterable[str]] = {
        "instances.log": map(json.dumps, instances),
        "config.yaml": config,
    }
    if not any(line["delays"] for line in instances):
        return files, []  # SimulEval would take the mean of nothing.
    # Its result is a printed table, which loses columns in a narrow terminal.
    plain = (
        f"COLUMNS=200 simuleval --score-only --output {shlex.quote(folder)}"
        f" --eval-latency-unit {latency.unit_name(language)}"
        f" --sacrebleu-tokenizer {_tokenizer(language)} --latency-metrics AL LAAL DAL AP"
    )
    # Two commands: in 1.1.4, --computation-aware changes the plain columns too. Its ATD recovers
    # each step's computation from `elapsed`, and so needs the cumulative kind.
    atd = " ATD" if instances[0]["elapsed_kind"] == "cumulative" else ""
    return files, [f"{plain} ATD", f"{plain}{atd} --computation-aware"]


def _omnisteval(instances: Sequence[Instance], language: str, folder: str) -> Layout:
    bare = ({k: v for k, v in line.items() if k != "reference"} for line in instances)
    files: dict[str, Iterable[str]] = {
        "hypotheses.jsonl": map(json.dumps, bare),
        "references.txt": (re.sub(r"[\r\n]", " ", line["reference"]) for line in instances),
    }
    hypotheses, references, scores = (
        shlex.quote(uris.join(folder, name)) for name in (*files, "scores")
    )
    command = (
        f"omnisteval shortform --hypothesis_file {hypotheses} --ref_sentences_file {references}"
        f" --{latency.unit_name(language)}_level --bleu_tokenizer {_tokenizer(language)}"
        f" --output_folder {scores}"
    )
    return files, [command] if instances else []


def _talks(
    rollouts: Sequence[Rollout], instances: Sequence[Instance], tool: str, folder: str
) -> Layout:
    if tool != "omnisteval" or not all(map(longform.has_sentences, rollouts)):
        raise UserError("talks export only for omnisteval, and not together with utterances")
    language = rollouts[0].target_language
    segments = [
        {"wav": f"talk{index}.wav", "offset": offset, "duration": duration}
        for index, rollout in enumerate(rollouts)
        for offset, duration in rollout.utterance.segments
    ]
    named = [line | {"source": [f"talk{line['index']}.wav"]} for line in instances]
    files, (short,) = _omnisteval(named, language, folder)
    files["references.txt"] = (line["reference"] for line in instances)
    files["segments.json"] = [json.dumps(segments)]
    segmentation = shlex.quote(uris.join(folder, "segments.json"))
    moses = f" --lang {language}" if latency.unit_name(language) == "word" else ""
    command = short.replace("shortform", f"longform --speech_segmentation {segmentation}{moses}", 1)
    return files, [command]


FORMATS: dict[str, Callable[[Sequence[Instance], str, str], Layout]] = {
    "simuleval": _simuleval,
    "omnisteval": _omnisteval,
}


def _tokenizer(language: str) -> str:
    """The one behind our own BLEU. In the signature, MeCab's name is followed by its version."""
    return re.findall(r"tok:(\w+(?:-mecab)?)", quality.signatures(language)["bleu"])[0]


def _order(key: tuple[str, OperatingPoint]) -> tuple[Any, ...]:
    language, point = key
    return language, point.adapter, point.protocol, point.policy, point.value or 0


def _name(point: OperatingPoint) -> str:
    value = [] if point.value is None else [repr(point.value).removesuffix(".0")]
    return "_".join(map(_safe, [point.adapter, point.protocol, point.policy, *value]))


def _safe(text: str) -> str:
    """`text` as part of a file name. A path is cut short, and a digest keeps it apart."""
    if re.fullmatch(r"[\w-][\w.-]{0,39}", text, re.ASCII):
        return text
    tail = re.sub(r"[^A-Za-z0-9]+", "-", text)[-32:].strip("-")
    return f"{tail}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _check_same(out: str, about: dict[str, str]) -> None:
    if not storage.is_file(uri := uris.join(out, INDEX)):
        return
    try:
        same = json.loads(storage.read(uri)).items() >= about.items()
    except (ValueError, AttributeError):
        same = False
    if not same:
        raise UserError(
            f"{out} holds an export of another sweep, format or --elapsed; change --out"
        )


def _write_lines(uri: str, lines: Iterable[str]) -> None:
    storage.write(uri, "".join(f"{line}\n" for line in lines).encode())
