"""Where a file is: a local path, or s3://bucket/key."""

import os
import posixpath
from pathlib import Path

S3 = "s3://"


def absolute(uri: str | os.PathLike[str]) -> str:
    """The form of `uri` that means the same in every working directory."""
    uri = os.fspath(uri)
    return uri.rstrip("/") if uri.startswith(S3) else os.path.abspath(Path(uri).expanduser())  # noqa: PTH100


def is_local(uri: str) -> bool:
    """Whether it is an absolute path, and so neither on S3 nor the name of a hub's model."""
    return uri.startswith("/")


def real(folder: str) -> str:
    """As `absolute`, with symbolic links followed, so that every spelling gives the same URI."""
    if folder.startswith(S3):
        return join(folder)
    return os.path.realpath(Path(folder).expanduser())


def join(folder: str, *names: str) -> str:
    """A path under `folder`. As in a shell, a name that is absolute stands for itself."""
    for name in names:
        folder = name if name.startswith(S3) else posixpath.join(folder, name)
    scheme = S3 if folder.startswith(S3) else ""
    return scheme + posixpath.normpath(folder.removeprefix(scheme))


def parent(uri: str) -> str:
    return posixpath.dirname(uri)


def name(uri: str) -> str:
    return posixpath.basename(uri)
