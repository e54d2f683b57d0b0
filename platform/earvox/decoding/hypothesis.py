"""A draft as units, and the places where it can be cut without breaking one."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

import regex

from earvox.engine import Choice
from earvox.languages import UNSPACED
from earvox.text import normalize, units
from earvox.vocabulary import Tokens, Vocabulary

_CONTROL = regex.compile(r"(?!\s)[\p{Cc}\ufffd]")
_MARK = regex.compile(r"\p{M}|\u200d")


@dataclass(frozen=True)
class Hypothesis:
    """`choices` end with the one at which writing stopped, which is looked at but not written."""

    choices: Sequence[Choice]
    vocabulary: Vocabulary
    language: str
    final: bool  # nothing will follow, so half a character can no longer be completed

    def whole(self, at_most: int | None = None) -> tuple[Tokens, list[str]]:
        """The longest start that ends with a finished unit: its tokens, and its units.

        With `at_most`, the longest that has no more units than that.
        """
        tokens = tuple(choice.token for choice in self.choices)
        for count in range(len(tokens) - 1, 0, -1):
            if self._ends_a_unit(tokens, count):
                found = units(normalize(self._text(tokens[:count])), self.language)
                if found and (at_most is None or len(found) <= at_most):
                    return tokens[:count], found
        return (), []

    def _text(self, tokens: Tokens) -> str:
        """Without stray bytes, and without control characters, which would act on a terminal."""
        return _CONTROL.sub("", self.vocabulary.spell(tokens).decode(errors="ignore"))

    def _ends_a_unit(self, tokens: Tokens, count: int) -> bool:
        written, rest = self.vocabulary.spell(tokens[:count]), self.vocabulary.spell(tokens[count:])
        text, used = codecs.utf_8_decode(written, "ignore", False)
        if used < len(written) and not self.final:
            return False
        if count == len(tokens) - 1 and self.choices[count].margin < 0:
            return True  # The model would close the turn here.
        following = rest.decode(errors="ignore")[:1]
        if self.language in UNSPACED:
            return not _MARK.match(following)
        return following.isspace() or text[-1:].isspace()
