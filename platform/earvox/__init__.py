"""Simultaneous speech translation, learned from raw audio."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from earvox.translator import Translator

__all__ = ["Translator"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `earvox --help` does not wait for it."""
    if name != "Translator":
        raise AttributeError(f"module 'earvox' has no attribute {name!r}")
    from earvox.translator import Translator

    return Translator
