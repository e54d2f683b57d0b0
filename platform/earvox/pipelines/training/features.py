"""The audio encoder's states, computed once on Ray Data and kept in files.

The encoder is frozen, so they serve every epoch, language, margin and protocol.
"""

import hashlib
import logging
import uuid
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from earvox import storage, uris
from earvox.engines import Device
from earvox.engines.loading import load_encoder
from earvox.models.checkpoint import Checkpoint
from earvox.pipelines import dataflow, stages
from earvox.pipelines.cluster import Cluster, require_shared
from earvox.runs.folder import RETIRED, RunFolder
from earvox.runs.identities import identities
from earvox.runs.inventory import Inventory
from earvox.runs.shard import Ledger, Shard, read_rows
from earvox.runs.writer import ShardWriter
from earvox.training.rows import encoded_blocks, live_blocks

if TYPE_CHECKING:
    from earvox.engines.audio_encoder import AudioEncoder

log = logging.getLogger(__name__)
INDEX = pa.schema(
    {
        "id": pa.string(),
        "identity": pa.string(),
        "samples": pa.int64(),
        "state_counts": pa.list_(pa.int64()),  # at each live boundary
        "file": pa.string(),
        "offset": pa.int64(),
        "bytes": pa.int64(),
    }
)


class Features:
    def __init__(
        self, parent: str, model: Checkpoint, block_seconds: float, device: Device
    ) -> None:
        self._model, self._block_seconds, self._device = model, block_seconds, device
        made_by = ascii((model.revision, block_seconds, device))  # A GPU's have half precision.
        name = hashlib.sha256(made_by.encode()).hexdigest()[:12]
        self.folder = RunFolder(uris.join(parent, name))

    def encode(
        self, cluster: Cluster, inventory: Inventory, longest: float, gpus: int | None
    ) -> pa.Table:
        """The INDEX of these utterances, after encoding those that are new."""
        with self.folder.locked("--features"):
            self._forget_deleted()
            done, _ = self.folder.reconcile(inventory.fingerprints)
            if len(done) < len(inventory.fingerprints):
                self._encode(cluster, inventory, done, longest, gpus)
            return pa.concat_tables(self.folder.tables()).combine_chunks()

    def _forget_deleted(self) -> None:
        present = set(storage.files(self.folder.path("states")))
        for shard in self.folder.shards() + self.folder.shards(RETIRED):
            if not present.issuperset(map(self.folder.path, read_rows(shard)["file"].to_pylist())):
                storage.delete(shard)

    def _encode(
        self,
        cluster: Cluster,
        inventory: Inventory,
        done: set[str],
        longest: float,
        gpus: int | None,
    ) -> None:
        cluster.check_shared([self.folder.uri])
        load = partial(load_encoder, self._model, self._device)
        process = partial(_store, self.folder.uri, self._block_seconds)
        placement, size = cluster.place(self._device, gpus, 1), self._model.abilities.batch_size
        plan = stages.Plan(load, placement, 0, longest, process, small=size)
        log.info("Encoding the audio with %s (%s).", self._model.name, self._device)
        with closing(ShardWriter(self.folder)) as writer:
            for outcome in dataflow.outcomes(cluster, plan, inventory, done, size):
                outcome.unsettled.clear()  # A training that resumes must find the same examples.
                writer.add(outcome.marked(inventory))


def _store(
    folder: str, block_seconds: float, encoder: "AudioEncoder", recordings: stages.Recordings
) -> Shard:
    name, rows, data = f"states/{uuid.uuid4().hex}.bin", [], bytearray()
    require_shared(folder)
    known = identities(utterance for utterance, _ in recordings)
    heard = [encoded_blocks(encoder.prompter, live_blocks(s, block_seconds)) for _, s in recordings]
    states = iter(encoder([block for blocks in heard for block in blocks]))
    for (utterance, samples), blocks in zip(recordings, heard, strict=True):
        own, offset = [next(states) for _ in blocks], len(data)
        data += b"".join(part.tobytes() for part in own)
        place = name, offset, len(data) - offset
        row = utterance.id, known[utterance.id], len(samples), [*map(len, own)], *place
        rows.append(dict(zip(INDEX.names, row, strict=True)))
    storage.write(uris.join(folder, name), bytes(data))
    return Shard(pa.Table.from_pylist(rows, INDEX), Ledger())
