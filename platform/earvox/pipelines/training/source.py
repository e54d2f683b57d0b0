"""The chains that a training run takes from the folder of a synthesis or an alignment."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from earvox import traces
from earvox.errors import UserError
from earvox.models import checkpoint
from earvox.records import Chain, Rejection, Utterance
from earvox.runs.folder import RunFolder
from earvox.runs.identities import identities
from earvox.runs.inventory import Inventory, take_inventory
from earvox.training import split

TOO_FEW = "there are too few chains to both train and select; add recordings"


class Source:
    def __init__(self, uri: str, languages: list[str] | None, margin: float | None) -> None:
        folder = RunFolder(uri)
        record = folder.record()
        if not record or record.get("command") not in ("synthesize", "align"):
            raise UserError(
                f"{uri} holds no chains; give the --out folder of `earvox synthesize` or `align`"
            )
        if not record["complete"]:
            raise UserError(f"the job in {uri} has not finished; run its command again")
        self._uri, self._revision = uri, record["model_revision"]
        self.made_with = made = record["settings"]
        self.synthesized = record["command"] == "synthesize"
        margins = made["margins"] if self.synthesized else [0.0]
        self.languages, self.margin = chosen(made["to"], margins, languages, margin)
        wanted = pc.field("target_language").isin(self.languages) & (
            pc.field("margin") == self.margin
        )
        self._table, withheld = _read(folder, wanted)
        self._withheld = set(withheld)
        self.inventory, self._lapsed = self._unchanged(folder)
        usable = [name for name in withheld if name in self.inventory.fingerprints]
        self.selected = list(traces.chains(self.table(usable[: split.MAX_SELECTED])))

    @cached_property
    def model(self) -> checkpoint.Checkpoint:
        """The one that made the chains."""
        name = self.made_with["model"]
        if not self.synthesized:
            raise UserError(f"{self._uri} holds aligned times, which are for earvox train-policy")
        if (model := checkpoint.find(name, self._revision)).revision != self._revision:
            raise UserError(f"{name} has changed since it made {self._uri}; synthesize again")
        return model

    def _unchanged(self, folder: RunFolder) -> tuple[Inventory, dict[str, str]]:
        """The utterances whose audio is still what made their chains, and the others' old marks."""
        inventory = take_inventory(self._utterances(), "")
        marks = (pair for ledger in folder.ledgers() for pair in ledger.inputs.items())
        lapsed = {name: mark for name, mark in marks if inventory.fingerprints.get(name) != mark}
        changed = lapsed.keys() & inventory.fingerprints.keys()
        reason = "the recording has changed since its chain was made; run that job again"
        inventory.rejections += (Rejection(name, reason) for name in changed)
        return inventory.without(changed), lapsed

    def _utterances(self) -> Iterator[Utterance]:
        last = None
        for chain in traces.chains(self._table):
            if chain.utterance.id != last:
                last = chain.utterance.id
                yield chain.utterance

    def table(self, ids: Iterable[str]) -> pa.Table:
        return self._table.filter(pc.field("id").isin(pa.array(list(ids), pa.string())))

    def longest_seconds(self, limit: float) -> float:
        """Of the recordings up to that length that may be trained on."""
        lengths = self.table(self.inventory.fingerprints.keys() - self._withheld)[
            "duration_seconds"
        ]
        return max((s for s in lengths.to_pylist() if s <= limit), default=limit)

    def trainable(self, most: int) -> Inventory:
        """At most this many of the utterances that are not withheld, chosen by their ids alone."""
        ids = split.shuffled(self.inventory.fingerprints.keys() - self._withheld)
        return self.inventory.without({*self._withheld, *ids[most:]})

    def training_chains(self) -> Iterator[Chain]:
        usable, chains = self.inventory.fingerprints, traces.chains(self._table)
        return (
            c for c in chains if (name := c.utterance.id) in usable and name not in self._withheld
        )

    def withheld_identities(self) -> set[str]:
        chains = traces.chains(self.table(self._withheld & self.inventory.fingerprints.keys()))
        return set(identities(chain.utterance for chain in chains).values())

    def count(self) -> tuple[int, int]:
        """The chains to train on and their steps, whether or not their audio can still be had."""
        held = pc.field("id").isin(pa.array(self._withheld, pa.string()))
        steps = self._table.select(["id", "steps"]).filter(~held)["steps"]
        if not len(steps):
            raise UserError(TOO_FEW)
        return len(steps), pc.sum(pc.list_value_length(steps), min_count=0).as_py()

    def digest(self) -> str:
        """Changes when synthesis changes the chains or the split."""
        hashed = hashlib.sha256(ascii((self._revision, sorted(self._withheld))).encode())
        for batch in self._table.select(["id", "target_language", "steps"]).to_batches(1024):
            for row in batch.to_pylist():
                mark = self.inventory.fingerprints.get(row["id"]) or self._lapsed[row["id"]]
                hashed.update(ascii((row, mark)).encode())
        return hashed.hexdigest()[:16]


def _read(folder: RunFolder, wanted: pc.Expression) -> tuple[pa.Table, list[str]]:
    """The wanted chains, and the ids withheld of all rows, so that every language agrees."""
    ids, parts = set[str](), []
    for table in folder.tables():
        ids.update(table["id"].to_pylist())
        parts.append(table.filter(wanted))
    order = [("id", "ascending"), ("target_language", "ascending")]
    return pa.concat_tables(parts).sort_by(order), split.withheld(ids)


def chosen(
    made_to: list[str], made_margins: list[float], to: list[str] | None, margin: float | None
) -> tuple[list[str], float]:
    """By default all languages, and the lowest margin."""
    if absent := [language for language in to or () if language not in made_to]:
        raise UserError(f"--to {absent[0]}: the chains are in {','.join(made_to)}; choose of those")
    if margin is not None and margin not in made_margins:
        listed = ",".join(f"{made:g}" for made in made_margins)
        raise UserError(f"--margin {margin:g}: the chains have {listed}; choose one of those")
    return to or made_to, min(made_margins) if margin is None else margin
