"""The ways in which input can be wrong, and how to quote it."""


def printable(text: str) -> str:
    """As one line. Names and contents of files may hold line breaks and escape sequences."""
    return "".join(character if character.isprintable() else " " for character in text)


class UserError(Exception):
    """A mistake that stops a command. The message is one line: the cause, then the fix."""


def stopped_by(error: OSError) -> UserError:
    """For a full disk, or a store that refuses or has gone."""
    return UserError(f"{error}; when that is put right, the same command resumes")


class BadRecord(Exception):
    """One input that cannot be used. The message is its reason; the job goes on without it."""


class Unreachable(BadRecord):
    """A file that is missing or may not be read. Another machine or a later run may do better."""

    def __init__(self, reason: str, uri: str = "") -> None:
        super().__init__(reason)
        self.uri = uri
