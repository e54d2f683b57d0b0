"""LibriSpeech: SPLIT/SPEAKER/CHAPTER/ holds the clips and one file of transcripts."""

import re
from collections.abc import Iterator, Sequence

from earvox import uris
from earvox.corpora.corpus import Record
from earvox.corpora.textfiles import lines
from earvox.records import AudioSource, Rejection, Utterance

TRANSCRIPTS = re.compile(r"\d+-\d+\.trans\.txt")


def is_transcripts(uri: str) -> bool:
    return bool(TRANSCRIPTS.fullmatch(uris.name(uri)))


def split(transcripts: str) -> str:
    return uris.name(uris.parent(uris.parent(uris.parent(transcripts))))


def read_chapter(transcripts: str, clips: Sequence[str]) -> Iterator[Record]:
    texts = {}
    for number, line in enumerate(lines(transcripts), 1):
        if words := line.split():
            texts[words[0]] = number, " ".join(words[1:])
    for clip in clips:
        name = uris.name(clip).rpartition(".")[0]
        _, text = texts.pop(name, (0, ""))
        yield Utterance(name, AudioSource(clip), "en", text or None)
    for name, (number, _) in texts.items():
        yield Rejection(name, f"{transcripts}, line {number}: its audio file is missing")
