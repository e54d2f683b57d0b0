"""Between tokens and text, where a token may be half a character."""

import codecs
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

Tokens = tuple[int, ...]


@cache
def _byte_values() -> dict[int, int]:
    """Byte-level vocabularies spell each unprintable byte with a letter from U+0100 on."""
    printable = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    return dict(enumerate(sorted(set(range(256)) - printable), start=0x100))


def _byte_level(spellings: list[str]) -> bytes:
    return "".join(spellings).translate(_byte_values()).encode("latin-1")


def _sentence_piece(spellings: list[str]) -> bytes:
    return b"".join(map(_piece, spellings))


def _piece(spelling: str) -> bytes:
    byte = re.fullmatch(r"<0x([0-9A-F]{2})>", spelling)
    return bytes.fromhex(byte[1]) if byte else spelling.replace("▁", " ").encode()


class Vocabulary:
    def __init__(
        self, tokenizer: Any, closing: str, size: int, suppressed: Iterable[int] = ()
    ) -> None:
        """`size` is the width of the model's logits, which may pass the tokenizer's last token."""
        self._tokenizer = tokenizer
        self._ids: dict[str, int] = tokenizer.get_vocab()
        self._spellings = {token: spelling for spelling, token in self._ids.items()}
        self._bytes = _sentence_piece if "▁" in self._ids else _byte_level
        self.size = size
        self.closing = self._ids[closing]
        special = {*tokenizer.added_tokens_decoder, *suppressed}
        unused = set(range(size)) - self._spellings.keys()
        self.masked = sorted(
            t for t in (special | unused) - {self.closing} if t < size
        )  # never written

    def special(self, spelling: str) -> int:
        return self._ids[spelling]

    def encode(self, markup: str) -> Tokens:
        """The tokens of our own prompt markup. Special tokens in it are read as such."""
        return tuple(self._tokenizer.encode(markup, add_special_tokens=False))

    def encode_text(self, text: str) -> Tokens:
        """The tokens of anyone's text, which stays text even where it spells a special token."""
        return tuple(
            self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
        )

    def spell(self, tokens: Sequence[int]) -> bytes:
        return self._bytes([self._spellings[token] for token in tokens])

    def text(self, tokens: Sequence[int], *, final: bool = True) -> str:
        """Unless `final`, a character whose last bytes are still to come is left out."""
        return codecs.utf_8_decode(self.spell(tokens), "replace", final)[0]
