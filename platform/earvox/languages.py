"""Language codes and names."""

from functools import cache

import langcodes

from earvox.errors import UserError

# Written without spaces between words, so that their units are characters.
UNSPACED = frozenset({"zh", "yue", "ja", "th", "lo", "km", "my", "bo"})


@cache
def _parse(spelling: str) -> langcodes.Language:
    spelling = spelling.strip()
    try:
        if langcodes.tag_is_valid(spelling) and langcodes.get(spelling).language:
            return langcodes.get(spelling).prefer_macrolanguage()
        found = langcodes.find(spelling, "en").prefer_macrolanguage()
    except LookupError:
        found = None
    # The search by name also matches on a name's first words, which would be a guess.
    if found is None or not (spelling.isalpha() and len(spelling) > 3):
        raise UserError(f"{spelling!r} is not a language; use a code such as de or zh")
    return found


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
