"""A job on a terminal, whose progress bar says when it is in the middle of its work."""

import os
import pty
import re
import termios
import threading
from contextlib import suppress

import psutil

from cluster.nodes import kill
from support import EARVOX, until

BAR = re.compile(r"(\d+)/\d+ \[[^\]\r]*?(utterances|updates)")


class Run:
    def __init__(self, arguments, unit, environment, prefix=()):
        self.command, self._unit = [*prefix, *EARVOX, *map(str, arguments)], unit
        self.environment = os.environ | environment
        self.start()

    def start(self):
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 200))
        self.process = psutil.Popen(
            self.command, stdout=theirs, stderr=theirs, env=self.environment
        )
        os.close(theirs)
        self._output = bytearray()
        self._reader = threading.Thread(target=self._read, args=[ours, self._output], daemon=True)
        self._reader.start()

    @staticmethod
    def _read(terminal, output):
        with os.fdopen(terminal, "rb", 0) as file, suppress(OSError):
            while data := file.read(2**16):
                output += data

    @property
    def output(self):
        return bytes(self._output).decode(errors="replace")

    def counts(self):
        return [int(count) for count, unit in BAR.findall(self.output) if unit == self._unit]

    def done(self):
        return max(self.counts(), default=None)

    def advance(self, count):
        """Wait until it has done so much more. False if it stops first."""
        until(lambda: self.has_stopped() or self.done() is not None, 300)
        goal = (self.done() or 0) + count
        until(lambda: self.has_stopped() or self.done() >= goal, 300)
        return not self.has_stopped()

    def has_stopped(self):
        return self.process.poll() is not None

    def wait(self):
        status = self.process.wait(400)
        self._reader.join(2)
        assert "Traceback" not in self.output, self.output
        return status

    def message(self):
        assert self.wait() in (1, 2), self.output
        (line,) = re.findall(r"earvox: ([^\r\n]*)", self.output)
        return line

    def close(self):
        kill(self.process)
        self.process.wait()
