"""The two ways in which input can be wrong."""


class UserError(Exception):
    """A mistake that stops a command. The message is one line: the cause, then the fix."""


class BadRecord(Exception):
    """One input that cannot be used. The message is its reason; the job goes on without it."""
