"""Which format a file or folder is in."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import partial

from earvox import storage, uris
from earvox.corpora import commonvoice, fleurs, lhotse, librispeech, manifests, parquet, talks
from earvox.corpora.corpus import NO_SPLIT, SPLIT_NAME, Corpus, Reader, Record, merged
from earvox.corpora.textfiles import Table
from earvox.errors import UserError
from earvox.records import AudioSource, Utterance

AUDIO = re.compile(
    r"\.(3gp|aac|ac3|aif|aifc|aiff|amr|ape|au|avi|caf|flac|flv|m4a|m4b|m4v|mka|mkv|mov|mp2|mp3|mp4"
    r"|mpeg|mpg|mpga|oga|ogg|opus|sph|spx|w64|wav|wave|weba|webm|wma|wmv|wv)"
)
JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
MANIFEST = re.compile(r"(manifest|metadata)\.(jsonl?|csv|tsv|parquet)(\.gz)?", re.IGNORECASE)
LHOTSE = re.compile(r"(.*[-_.])?(cuts|recordings)([-_.].*)?\.jsonl?(\.gz)?")


def _suffix(uri: str) -> str:
    return posixpath.splitext(uri.lower())[1]


def open_file(uri: str) -> Corpus:
    suffix = _suffix(uri.lower().removesuffix(".gz"))
    if AUDIO.fullmatch(_suffix(uri)):
        return Corpus(uri, uris.parent(uri), {NO_SPLIT: partial(_clips, [uri])})
    if suffix == ".parquet":
        return parquet.open_shard(uri)
    if suffix in JSON_SUFFIXES:
        keys = manifests.json_keys(uri)
        if suffix == ".json" and keys >= talks.KEYS and keys.isdisjoint(manifests.AUDIO):
            return talks.open_segmentation(uri)
        is_lhotse = keys.isdisjoint(manifests.AUDIO) and not keys.isdisjoint(lhotse.KEYS)
        return (lhotse.open_manifest if is_lhotse else manifests.open_json)(uri, keys)
    if suffix in TABLE_SUFFIXES:
        return _open_table(uri)
    if suffix in (".yaml", ".yml"):
        return talks.open_segmentation(uri)
    if suffix == ".scp":
        raise _kaldi(uri)
    raise UserError(
        f"{uri} is in no known format; give audio, a folder, Parquet, a manifest "
        "(.jsonl, .json, .csv or .tsv) or a segmentation (.yaml)"
    )


def _kaldi(uri: str) -> UserError:
    return UserError(f"{uri} is Kaldi data, which is not read; list its audio in a manifest")


def _open_table(uri: str) -> Corpus:
    table = Table(uri, manifests.AUDIO)
    if not table.columns and fleurs.is_table(uri):
        return fleurs.open_tables(uri, [uri])
    if table.columns == ["path", "translation", "split"]:
        raise UserError(f"{uri} is CoVoST 2; keep its published name, as in covost_v2.de_en.tsv")
    if commonvoice.is_table(table):
        return commonvoice.open_table(uri)
    return manifests.open_table(table)


def open_folder(root: str) -> Corpus:
    if described := _described(root, storage.files(root, recursive=False, hidden=False)):
        return described
    files = storage.files(root, hidden=False)
    clips = [uri for uri in files if AUDIO.fullmatch(_suffix(uri))]
    if inner := _inner_corpora(root, files):
        return _nested(root, inner, clips)
    shards = [uri for uri in files if _suffix(uri) == ".parquet"]
    if shards and not clips:
        return parquet.open_shards(root, shards)
    if not clips:
        raise _no_audio(root, files)
    chapters = {uris.parent(uri): uri for uri in files if librispeech.is_transcripts(uri)}
    return merged(root, _parts(root, clips, chapters), published=bool(chapters))


def _no_audio(root: str, files: Sequence[str]) -> UserError:
    lists = [
        uri for uri in files if _suffix(uri.removesuffix(".gz")) in (*JSON_SUFFIXES, ".tsv", ".csv")
    ]
    fix = f"name a manifest itself, such as {lists[0]}" if lists else "check the path"
    return UserError(f"{root} holds no audio files; {fix}")


def _is_manifest(uri: str) -> bool:
    if not (named := MANIFEST.fullmatch(uris.name(uri))):
        return False
    # Many other files have these names: LJSpeech's metadata.csv, a tool's manifest.json.
    if named[2].lower() == "json" or named.group(1, 2) == ("metadata", "jsonl"):
        return not manifests.json_keys(uri).isdisjoint(manifests.AUDIO)
    return named.group(1, 2) != ("metadata", "csv") or bool(Table(uri, manifests.AUDIO).columns)


def _described(folder: str, files: Sequence[str]) -> Corpus | None:
    """The corpus of a folder in which one of `files` says what the recordings are."""
    if listed := list(filter(_is_manifest, files)):
        ours = [uri for uri in listed if uris.name(uri).lower().startswith("manifest")]
        return open_file(_only(folder, ours or listed))
    if commonvoice.tables(folder):
        return commonvoice.open_folder(folder)
    if tables := fleurs.tables(folder):
        return fleurs.open_tables(folder, tables)
    if any(uris.name(uri) == "wav.scp" for uri in files):
        raise _kaldi(folder)
    named = [uri for uri in files if LHOTSE.fullmatch(uris.name(uri))]
    if listed := [uri for uri in named if not lhotse.KEYS.isdisjoint(manifests.json_keys(uri))]:
        return open_file(_only(folder, listed))
    return None


def _only(folder: str, addresses: Sequence[str]) -> str:
    if len(addresses) > 1:
        names = ", ".join(uri.removeprefix(folder + "/") for uri in addresses[:5])
        raise UserError(
            f"{folder} holds {len(addresses)} corpora, among them {names}; name those to read"
        )
    return addresses[0]


def _inner_corpora(root: str, files: Sequence[str]) -> dict[str, Corpus]:
    marks: dict[str, list[str]] = {}
    for uri in files:
        if MANIFEST.fullmatch(uris.name(uri)) or uri.endswith(".tsv"):
            marks.setdefault(uris.parent(uri), []).append(uri)
    found = {
        folder: _described(folder, addresses)
        for folder, addresses in marks.items()
        if folder != root
    }
    return {folder: corpus for folder, corpus in found.items() if corpus}


def _is_one_split(folder: str, corpus: Corpus) -> bool:
    return bool(SPLIT_NAME.fullmatch(uris.name(folder))) and len(corpus.splits) == 1


def _nested(root: str, inner: dict[str, Corpus], clips: Sequence[str]) -> Corpus:
    """A folder above corpora. Reading it as plain audio would lose their texts and splits."""
    prefixes = tuple(folder + "/" for folder in inner)
    if loose := next((clip for clip in clips if not clip.startswith(prefixes)), None):
        raise UserError(
            f"{root} holds a corpus, {min(inner)}, and other audio, such as {loose}; "
            "name the folders to read"
        )
    if not all(_is_one_split(folder, corpus) for folder, corpus in inner.items()):
        return inner[_only(root, sorted(inner))]
    parts = ((uris.name(f), read) for f, corpus in inner.items() for read in corpus.splits.values())
    return merged(root, parts)


def _parts(
    root: str, clips: Sequence[str], chapters: dict[str, str]
) -> Iterator[tuple[str, Reader]]:
    by_folder: dict[str, list[str]] = {folder: [] for folder in chapters}
    for clip in clips:
        by_folder.setdefault(uris.parent(clip), []).append(clip)
    for folder, addresses in sorted(by_folder.items()):
        if transcripts := chapters.get(folder):
            yield (
                librispeech.split(transcripts),
                partial(librispeech.read_chapter, transcripts, addresses),
            )
        else:
            top = folder.removeprefix(root).strip("/").partition("/")[0]
            yield top or NO_SPLIT, partial(_clips, addresses)


def _clips(addresses: Sequence[str]) -> Iterator[Record]:
    return (Utterance("", AudioSource(uri)) for uri in addresses)
