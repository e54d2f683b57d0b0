"""Language codes and names."""

import re
from functools import cache

import langcodes

from earvox.errors import UserError

# Written without spaces between words, so that their units are characters.
UNSPACED = frozenset({"zh", "yue", "ja", "th", "lo", "km", "my", "bo"})
# A tag with a dialect that the registry lacks, as Common Voice's rm-sursilv.
DIALECT = re.compile(r"([a-z]{2,3})[-_][a-z]{4,8}", re.IGNORECASE)


def _by_tag(spelling: str) -> langcodes.Language | None:
    if not langcodes.tag_is_valid(spelling) and (dialect := DIALECT.fullmatch(spelling)):
        spelling = dialect[1]
    return langcodes.get(spelling) if langcodes.tag_is_valid(spelling) else None


def _by_name(spelling: str) -> langcodes.Language | None:
    try:
        found = langcodes.find(spelling, "en")
    except LookupError:
        return None
    # The search also matches on a name's first words, which would be a guess.
    whole = (spelling.isascii() and spelling.isalpha()) or spelling.casefold() in (
        found.language_name("en").casefold(),
        f"{spelling.split()[0]} chinese".casefold(),  # FLEURS has Mandarin and Cantonese Chinese.
    )
    return found if whole else None


@cache
def _parse(spelling: str) -> langcodes.Language:
    spelling = spelling.strip()
    found = (_by_tag(spelling) or _by_name(spelling)) if spelling.isprintable() else None
    if found is None or not found.language:
        raise UserError(f"{spelling!r} is not a language; use a code such as de or zh")
    return found.prefer_macrolanguage()


def language_code(spelling: str) -> str:
    """The plain code of a tag or an English name: `DE`, `de_de`, `deu` and `German` give `de`."""
    return str(_parse(spelling).language)


def target_code(spelling: str) -> str:
    """As `language_code`, but refusing a script that the plain code would silently replace."""
    code = language_code(spelling)
    if _parse(spelling).maximize().script != _parse(code).maximize().script:
        raise UserError(f"{spelling} is written in another script than {code}; use {code}")
    return code


@cache
def language_name(code: str) -> str:
    return langcodes.get(code).language_name("en")
