"""The lock of a folder on S3: an object that its holder keeps rewriting, by conditional writes.

No clocks are compared. Another run takes it over once it has watched it stay the same for a while,
and a holder that was held up for half as long makes sure of it before it writes anything more.
"""

import itertools
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from earvox import s3
from earvox.errors import UserError

log = logging.getLogger(__name__)
LAPSE_SECONDS = 20.0
RENEWALS = 5  # in that time
_LOST = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_held: dict[str, "_Lease"] = {}  # by folder


class Taken(UserError):
    """Another run holds it."""


@contextmanager
def held(folder: str) -> Iterator[None]:
    lease, stop = _Lease(folder), threading.Event()
    lease.acquire()
    _held[folder] = lease
    (keeper := threading.Thread(target=lease.keep, args=[stop], daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        keeper.join()
        del _held[folder]
        with suppress(OSError, UserError):  # It will lapse.
            lease.release()


def check(uri: str) -> None:
    """Before `uri` is changed: raises Taken if this process has lost its folder."""
    for folder, lease in list(_held.items()):
        if uri.startswith(f"{folder}/") and time.monotonic() - lease.renewed > LAPSE_SECONDS / 2:
            lease.renew()


class _Lease:
    def __init__(self, folder: str) -> None:
        bucket, _, key = f"{folder}/.lock".removeprefix("s3://").partition("/")
        s3.file_system(bucket)
        self._folder, self._place = folder, {"Bucket": bucket, "Key": key}
        self._name, self._count, self._lock = uuid.uuid4().hex, itertools.count(), threading.Lock()
        self._tag, self.renewed = "", 0.0

    def acquire(self) -> None:
        if self._put(IfNoneMatch="*"):
            return
        log.info(
            "%s is locked; waiting %g s to see if that run lives.", self._folder, LAPSE_SECONDS
        )
        (first, _), deadline = self._read(), time.monotonic() + LAPSE_SECONDS
        while first and self._read()[0] == first and time.monotonic() < deadline:
            time.sleep(LAPSE_SECONDS / 20)
        if not (self._put(IfNoneMatch="*") or (first and self._put(IfMatch=first))):
            raise Taken(f"another run is writing to {self._folder}")

    def renew(self) -> None:
        with self._lock:
            if not self._put(IfMatch=self._tag):
                raise Taken(f"another run has taken over {self._folder}")

    def keep(self, stop: threading.Event) -> None:
        while not stop.wait(LAPSE_SECONDS / RENEWALS):
            with suppress(OSError, UserError):  # `check` raises it where it matters.
                self.renew()

    def release(self) -> None:
        self.renew()
        s3.call("delete_object", **self._place)

    def _put(self, **condition: str) -> bool:
        started, body = time.monotonic(), f"{self._name} {next(self._count)}".encode()
        refusal, answer = s3.call("put_object", Body=body, **self._place, **condition)
        if refusal in _LOST:
            tag, text = self._read()  # It may be our own write, whose answer was lost.
            if not text.startswith(self._name):
                return False
        elif refusal:
            raise UserError(f"cannot write to {self._folder} ({refusal}); check the permissions")
        self._tag, self.renewed = tag if refusal else answer["ETag"], started
        return True

    def _read(self) -> tuple[str, str]:
        refusal, answer = s3.call("get_object", **self._place)
        return ("", "") if refusal else (answer["ETag"], answer["Body"].read().decode())
