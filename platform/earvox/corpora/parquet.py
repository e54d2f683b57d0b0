"""Parquet files as Hugging Face's `datasets` writes them."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from earvox import storage, uris
from earvox.audio.embedded import audio_column, is_damage
from earvox.corpora import fields, manifests
from earvox.corpora.corpus import NO_SPLIT, SPLIT_NAME, Corpus, Reader, Row, from_rows, merged
from earvox.errors import UserError
from earvox.records import AudioSource, Utterance

SHARD = re.compile(r"(.+?)-\d{5}-of-\d{5}.*")
PAIR = re.compile(r"[a-z]{2}(?:-[A-Z]{2})?_([a-z]{2}(?:-[A-Z]{2})?)")  # CoVoST 2's en_zh-CN
COLUMNS = frozenset(
    {"id", "split", "offset", "duration", "references", "translation"}
    | {"target_language", "target_lang", *fields.TRANSCRIPT, *fields.LANGUAGE, *manifests.AUDIO}
)


def open_shards(root: str, shards: Sequence[str]) -> Corpus:
    return merged(root, (part for shard in shards for part in _parts(root, shard)))


def _parts(root: str, shard: str) -> Iterator[tuple[str, Reader]]:
    for split, reader in open_shard(shard).splits.items():
        yield (_split(root, shard) if split == NO_SPLIT else split), reader


def _split(root: str, shard: str) -> str:
    names = shard.removeprefix(uris.parent(root)).rpartition(".")[0].split("/")
    if (numbered := SHARD.fullmatch(names[-1])) and numbered[1] != "data":
        return numbered[1]
    named = (re.sub(r"[-_]\d{4,}$", "", name) for name in reversed(names))
    return next(filter(SPLIT_NAME.fullmatch, named), NO_SPLIT)


@contextmanager
def _open(uri: str) -> Iterator[pq.ParquetFile]:
    try:
        with storage.open_file(uri) as file:
            yield pq.ParquetFile(file)
    except (pa.ArrowException, OSError) as error:
        if is_damage(error):
            raise UserError(f"{uri} is not a readable Parquet file; download it again") from error
        raise


def open_shard(uri: str) -> Corpus:
    with _open(uri) as file:
        schema = file.schema_arrow
    embedded = audio_column(schema)
    columns = [name for name in schema.names if name != embedded and _is_used(name.lower())]
    if embedded is None and {name.lower() for name in columns}.isdisjoint(manifests.AUDIO):
        have = ", ".join(schema.names)
        raise UserError(f"{uri} has no audio column, only {have}; add one named `audio`")
    parse = _parse if embedded else manifests.parse
    return from_rows(uri, partial(_rows, uri, columns), parse, columns)


def _is_used(column: str) -> bool:
    return column in COLUMNS or bool(fields.REFERENCE.fullmatch(column))


def _rows(uri: str, columns: list[str]) -> Iterator[Row]:
    pairs = [pair[1] for name in uri.split("/")[-3:-1] if (pair := PAIR.fullmatch(name))]
    defaults = {"target_language": pairs[-1]} if pairs else {}
    with _open(uri) as file:
        batches = file.iter_batches(1024, columns=columns, use_threads=False)
        items = (item for batch in batches for item in batch.to_pylist(maps_as_pydicts="lossy"))
        for number, item in enumerate(
            items if columns else itertools.repeat({}, file.metadata.num_rows)
        ):
            cells = {key.lower(): value for key, value in item.items()}
            yield Row(uri, number, defaults | cells, unit="row")


def _parse(row: Row) -> Utterance:
    # An offset or duration beside embedded audio says where the clip was cut from.
    return fields.utterance(row, AudioSource(row.uri, row=row.number))
