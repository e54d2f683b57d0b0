"""Several corpora as one stream of records."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence

from earvox import storage, uris
from earvox.corpora import commonvoice, formats
from earvox.corpora.corpus import Corpus, Record, unknown_split
from earvox.corpora.ids import Ids, encodable
from earvox.errors import UserError
from earvox.lists import comma_list
from earvox.records import Utterance


def read_corpora(
    addresses: Sequence[str | os.PathLike[str]],
    *,
    split: str | None = None,
    limit: int | None = None,
) -> Iterator[Record]:
    """Each corpus's utterances and bad rows, in a fixed order, up to `limit` utterances of each.

    A mistake about a whole corpus raises UserError from this call, before anything is iterated.
    """
    if limit is not None and limit < 1:
        raise UserError(f"--limit is {limit}; give 1 or more")
    try:
        corpora = _open([_locate(os.fspath(uri)) for uri in addresses])
        return _assign(corpora, _start(corpora, split), limit)
    except PermissionError as error:
        raise UserError(
            f"cannot read {encodable(str(error.filename))}; check its permissions"
        ) from error


def _locate(uri: str) -> str:
    if "://" in uri and not uri.startswith(uris.S3):
        raise UserError(f"{uri} is neither a path nor an s3:// address; download it first")
    if uri and storage.is_folder(folder := uris.real(uri)):
        return folder
    # A file may be a link into a cache, while its audio lies beside the link.
    file = uris.join(uris.real(uris.parent(uri)), uris.name(uri))
    if not storage.is_file(file):
        raise UserError(f"there is no corpus at {uri!r}; check the path")
    return file


def _open(addresses: Sequence[str]) -> list[Corpus]:
    """CoVoST tables and the Common Voice folder that they translate count as one corpus."""
    given = list(filter(storage.is_folder, addresses))
    clips = {
        uri: commonvoice.clips_folder(uri, given) for uri in addresses if commonvoice.is_covost(uri)
    }
    corpora = []
    for uri in addresses:
        if uri in clips:
            tables = [table for table, folder in clips.items() if folder == clips[uri]]
            if uri == tables[0]:
                corpora.append(commonvoice.open_covost(tables, clips[uri]))
        elif uri not in given:
            corpora.append(formats.open_file(uri))
        elif not any(uri in (folder, uris.parent(folder)) for folder in clips.values()):
            corpora.append(formats.open_folder(uri))
    return corpora


def _start(corpora: Sequence[Corpus], split: str | None) -> list[Iterator[Record]]:
    wanted = comma_list(split or "")
    for name in wanted:
        if not any(corpus.matching(name) for corpus in corpora):
            raise unknown_split(name, corpora)
    return [_not_empty(corpus, iter(corpus.choose(wanted)())) for corpus in corpora]


def _not_empty(corpus: Corpus, records: Iterator[Record]) -> Iterator[Record]:
    if (first := next(records, None)) is None:
        raise UserError(f"{corpus.uri} lists no recordings; add some, or leave it out")
    return itertools.chain([first], records)


def _assign(
    corpora: Sequence[Corpus], streams: Sequence[Iterator[Record]], limit: int | None
) -> Iterator[Record]:
    ids = Ids()
    for corpus, records in zip(corpora, streams, strict=True):
        ids.label(corpus.root)
        yield from _limited((ids.assign(record, corpus.root) for record in records), limit)
        if corpus is not corpora[-1]:
            # What the limit left out keeps its ids, or those of later corpora would depend on it.
            for record in records:
                ids.pass_over(record, corpus.root)


def _limited(records: Iterable[Record], limit: int | None) -> Iterator[Record]:
    count = 0
    for record in records:
        yield record
        count += isinstance(record, Utterance)
        if count == limit:
            return
