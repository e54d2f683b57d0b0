"""Files by URI: a local path or s3://bucket/key, through pyarrow's file systems."""

import os
import posixpath
import uuid
from functools import cache
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

S3 = "s3://"


def absolute(uri: str | os.PathLike[str]) -> str:
    """The form of `uri` that means the same in every working directory."""
    uri = os.fspath(uri)
    return uri.rstrip("/") if uri.startswith(S3) else os.path.abspath(Path(uri).expanduser())  # noqa: PTH100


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


@cache
def _bucket(bucket: str) -> fs.FileSystem:
    return fs.FileSystem.from_uri(S3 + bucket)[0]


def locate(uri: str) -> tuple[fs.FileSystem, str]:
    """The file system of `uri` and the path within it. Keys are taken literally, not as URLs."""
    if uri.startswith(S3):
        path = uri.removeprefix(S3)
        return _bucket(path.partition("/")[0]), path
    return fs.LocalFileSystem(), uri


def info(uri: str) -> fs.FileInfo:
    system, path = locate(uri)
    return system.get_file_info(path)


def is_file(uri: str) -> bool:
    return bool(info(uri).is_file)


def is_folder(uri: str) -> bool:
    return bool(info(uri).type == fs.FileType.Directory)


def files(folder: str, *, recursive: bool = True) -> list[str]:
    """The URIs of the files under `folder`, sorted; none if it does not exist."""
    system, path = locate(folder)
    found = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))
    scheme = folder.removesuffix(path)
    return sorted(scheme + entry.path for entry in found if entry.is_file)


def open_file(uri: str) -> pa.NativeFile:
    """A seekable, binary reader."""
    system, path = locate(uri)
    return system.open_input_file(path)


def read(uri: str) -> bytes:
    with open_file(uri) as file:
        return bytes(file.read())


def write(uri: str, data: bytes) -> None:
    """Replace a file whole or not at all, whenever the process is stopped."""
    if uri.startswith(S3):  # An object appears only once its upload is complete.
        system, path = locate(uri)
        with system.open_output_stream(path, compression=None) as stream:
            stream.write(data)
        return
    target = Path(uri)
    target.parent.mkdir(parents=True, exist_ok=True)
    # Parquet readers pass over names that start with a dot.
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def delete(uri: str) -> None:
    system, path = locate(uri)
    system.delete_file(path)
