"""Rolling the candidates out on the withheld utterances, and publishing the best."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jinja2

from earvox import storage, traces, uris
from earvox.corpora.manifests import manifest_row
from earvox.metrics.scores import write_csv
from earvox.models.adapter import CARD, CONFIG, TRAINED_ON, WEIGHTS, find_adapter
from earvox.pipelines import sweep
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.sweep_settings import SweepSettings
from earvox.pipelines.training.settings import Fitting, TrainSettings
from earvox.pipelines.training.source import Source
from earvox.policies import Confidence, Offline
from earvox.records import Rollout
from earvox.runs.folder import RunFolder
from earvox.training.selection import Selection, select

WITHHELD = "withheld.jsonl"


def choose(
    settings: TrainSettings, source: Source, candidates: list[str], folder: str, cluster: Cluster
) -> Selection:
    out = uris.join(folder, f"selection-{settings.engine}")
    policies = [Confidence.name, Offline.name]
    rollouts = rolled_out(settings, source, out, cluster, adapter=candidates, policy=policies)
    return select(rollouts, source.selected)


def rolled_out(
    settings: Fitting, source: Source, out: str, cluster: Cluster, **decoding: Any
) -> Iterator[Rollout]:
    """A sweep of the withheld utterances."""
    utterances = {chain.utterance.id: chain.utterance for chain in source.selected}
    lines = (json.dumps(manifest_row(utterance)) + "\n" for utterance in utterances.values())
    storage.write(manifest := uris.join(settings.out, WITHHELD), "".join(lines).encode())
    rolled = SweepSettings(
        corpora=[manifest],
        out=out,
        to=sorted({chain.target_language for chain in source.selected}),
        calibration=0,
        vad=False,
        allow_trained_on=True,  # The training has left them out already.
        engine=settings.engine,
        device=settings.device,
        **{name: source.made_with[name] for name in ("min_seconds", "max_seconds")},
        **decoding,
    )
    with (run := RunFolder(rolled.out)).locked():
        sweep.decode(rolled, cluster)
    return (rollout for table in run.tables() for rollout in traces.rollouts(table))


def table(selection: Selection) -> list[dict[str, Any]]:
    return [
        {
            "candidate": uris.name(candidate.adapter),
            "chosen": candidate is selection.chosen,
            "passes_gate": candidate.passes_gate,
            "mean_rank": selection.mean_ranks.get(candidate.adapter),
            "full_audio_chrf": candidate.full_audio_chrf,
            **candidate.criteria,
            **candidate.recommended()._asdict(),
            "adapter": candidate.adapter,
        }
        for candidate in selection.candidates
    ]


def mark_trained_on(candidates: Sequence[str], identities: Iterable[str]) -> None:
    listing = "".join(f"{identity}\n" for identity in sorted(set(identities))).encode()
    for candidate in candidates:
        storage.write(uris.join(candidate, TRAINED_ON), listing)


def publish(selection: Selection, source: Source, record: dict[str, Any], out: str) -> None:
    """The chosen candidate as `out`/adapter, with its threshold and its model card."""
    chosen, folder = selection.chosen, uris.join(out, "adapter")
    write_csv(table(selection), uris.join(out, "selection.csv"))
    for name in (WEIGHTS, CONFIG, TRAINED_ON):
        storage.write(uris.join(folder, name), storage.read(uris.join(chosen.adapter, name)))
    threshold = chosen.recommended().threshold
    card = find_adapter(chosen.adapter).card.model_copy(update={"threshold": threshold})
    card.write(uris.join(folder, CARD))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    text = templates.get_template("card.md.jinja").render(
        card=card, selection=selection, source=source, record=record
    )
    storage.write(uris.join(folder, "README.md"), text.encode(errors="replace"))
