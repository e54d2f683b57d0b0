"""Files by URI, through pyarrow's file systems."""

import io
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import filelock
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from earvox import lease, s3
from earvox.records import AudioSource
from earvox.uris import S3, real

SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found"})
REQUESTS_AT_ONCE = 16
Result = TypeVar("Result")


def locate(uri: str) -> tuple[fs.FileSystem, str]:
    """The file system of `uri` and the path within it. Keys are taken literally, not as URLs."""
    if uri.startswith(S3):
        path = uri.removeprefix(S3)
        return s3.file_system(path.partition("/")[0]), path
    return fs.LocalFileSystem(), uri


def info(uri: str) -> fs.FileInfo:
    system, path = locate(uri)
    return system.get_file_info(path)


def is_file(uri: str) -> bool:
    return bool(info(uri).is_file) if uri.startswith(S3) else os.path.isfile(uri)  # noqa: PTH113


def is_readable(path: str) -> bool:
    return os.access(path, os.R_OK)


def is_folder(uri: str) -> bool:
    if uri.startswith(S3):
        return bool(info(uri).type == fs.FileType.Directory)
    return os.path.isdir(uri)  # noqa: PTH112


def _listing(folder: str, recursive: bool) -> list[fs.FileInfo]:
    system, path = locate(folder)
    selector = fs.FileSelector(path, allow_not_found=True, recursive=recursive)
    return list(system.get_file_info(selector))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    # pyarrow's local listing fails on a name that is not UTF-8 and on a loop of links.
    return list(os.scandir(folder)) if is_folder(folder) else []


def _walk(folder: str, recursive: bool, hidden: bool, above: tuple[str, ...]) -> Iterator[str]:
    if (place := real(folder)) in above:
        return
    for entry in _entries(folder):
        if not hidden and is_hidden(entry.name):
            continue
        if not (is_folder(entry.path) if entry.is_symlink() else entry.is_dir()):
            yield entry.path
        elif recursive:
            yield from _walk(entry.path, recursive, hidden, (*above, place))


def is_hidden(path: str) -> bool:
    """Whether a relative path is one that systems and archivers leave among a user's files."""
    return any(part.startswith(".") or part in SYSTEM_FOLDERS for part in path.split("/"))


def files(folder: str, *, recursive: bool = True, hidden: bool = True) -> list[str]:
    """The URIs of the files under `folder`, sorted; none if it does not exist."""
    if not folder.startswith(S3):
        return sorted(_walk(folder, recursive, hidden, ()))
    found = (S3 + entry.path for entry in _listing(folder, recursive) if entry.is_file)
    return sorted(uri for uri in found if hidden or not is_hidden(uri.removeprefix(folder)))


def folders(folder: str) -> list[str]:
    """The URIs of the folders directly in `folder`, sorted."""
    if not folder.startswith(S3):
        return sorted(entry.path for entry in _entries(folder) if is_folder(entry.path))
    found = _listing(folder, recursive=False)
    return sorted(S3 + entry.path for entry in found if entry.type == fs.FileType.Directory)


def open_file(uri: str) -> pa.NativeFile:
    """A seekable, binary reader for pyarrow."""
    system, path = locate(uri)
    return system.open_input_file(path)


class _Remote(io.RawIOBase):
    """An object as an ordinary file: unlike pyarrow's, it may be sought past its end."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (0, self._position, self._file.size())[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._file.size() - self._position)
        data = self._file.read_at(count, self._position) if count > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def open_binary(uri: str) -> BinaryIO:
    """A seekable, buffered Python file, for readers that ask for little at a time."""
    if uri.startswith(S3):
        return io.BufferedReader(_Remote(open_file(uri)), buffer_size=2**20)
    return Path(uri).open("rb")


def read(uri: str) -> bytes:
    with open_file(uri) as file:
        return bytes(file.read())


def overlapped(
    function: Callable[[AudioSource], Result], sources: Sequence[AudioSource]
) -> list[Result]:
    """Of each recording. Objects are asked for side by side, since S3 is slow to answer."""
    if not any(source.uri.startswith(S3) and source.row is None for source in sources):
        return list(map(function, sources))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, sources))


def write(uri: str, data: bytes) -> None:
    """Replace a file whole or not at all, whenever the process is stopped."""
    if uri.startswith(S3):  # An object appears only once its upload is complete.
        lease.check(uri)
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


def write_table(uri: str, table: pa.Table, footer: Mapping[bytes, str] | None = None) -> None:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema, compression="zstd") as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(footer or {})
    write(uri, sink.getvalue().to_pybytes())


def delete_folder(uri: str) -> None:
    if is_folder(uri):
        lease.check(uri)
        system, path = locate(uri)
        system.delete_dir(path)


def delete(uri: str) -> None:
    lease.check(uri)
    system, path = locate(uri)
    system.delete_file(path)


def local_copy(folder: str, local: Path) -> str:
    """Of a folder on S3, made once for all of a machine's processes."""
    with filelock.FileLock(f"{local}.lock"):
        if not local.exists():
            system, path = locate(folder)
            partial = tempfile.mkdtemp(dir=local.parent)
            fs.copy_files(path, partial, source_filesystem=system)
            Path(partial).rename(local)
    return str(local)
