"""A client of `earvox serve`. It needs neither torch nor Ray."""

import json
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

import httpx
import numpy as np
from numpy.typing import ArrayLike
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from earvox.audio import RATE
from earvox.decoding.hearing import as_samples
from earvox.errors import UserError
from earvox.records import Step

KEY_VARIABLE = "EARVOX_API_KEY"
FRAME_SAMPLES = 2**16
LOST = "connection_lost"


class ServiceError(UserError):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Client:
    def __init__(self, url: str = "http://127.0.0.1:8000", api_key: str | None = None) -> None:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme not in ("http", "https", "ws", "wss") or parts.username is not None:
            raise UserError(f"give a URL like http://host:8000, and any key as {KEY_VARIABLE}")
        scheme = parts.scheme.replace("ws", "http")
        self.url = f"{scheme}://{parts.netloc}{parts.path.partition('/v1')[0].rstrip('/')}"
        key = api_key or os.environ.get(KEY_VARIABLE, "").strip()
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    def get(self, route: str, **query: str) -> Any:
        """The JSON at a route, such as /v1/models."""
        try:
            reply = httpx.get(self.url + route, params=query, headers=self._headers, timeout=60)
            if reply.is_success:
                return reply.json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise self._lost(error) from error
        raise self._refused(reply.status_code, reply.content)

    def translate(self, packets: Iterable[ArrayLike], to: str, **options: Any) -> Iterator[Step]:
        """A step for each boundary, while the packets are sent. The options are `messages`'s."""
        return map(step_of, self.messages(packets, to, **options))

    def messages(
        self,
        packets: Iterable[ArrayLike],
        to: str,
        *,
        source: str | None = None,
        rate: int = RATE,
        **wishes: object,  # adapter, protocol, policy, value, vad
    ) -> Iterator[dict[str, Any]]:
        wishes |= {"language": source, "to_language": to}
        query = urlencode({name: value for name, value in wishes.items() if value is not None})
        failures: list[BaseException] = []
        try:
            with connect(
                f"ws{self.url.removeprefix('http')}/v1/simulstream?{query}",
                additional_headers=self._headers,
                compression=None,
                open_timeout=60,
                ping_interval=None,  # While the server slows us, a ping waits behind the audio.
            ) as socket:
                sending = (socket, packets, rate, failures)
                threading.Thread(target=_send, args=sending, daemon=True).start()
                while "end_of_processing" not in (message := json.loads(socket.recv())):
                    if "error" in message:
                        raise ServiceError(message["code"], message["error"])
                    yield message
        except InvalidStatus as error:
            raise self._refused(error.response.status_code, error.response.body) from error
        except (OSError, WebSocketException) as error:
            raise self._lost(error) from error
        if failures:
            raise failures[0]

    def _lost(self, error: Exception) -> ServiceError:
        return ServiceError(LOST, f"no earvox answers at {self.url} ({error}); check that it runs")

    def _refused(self, status: int, body: bytes | bytearray) -> ServiceError:
        with suppress(ValueError, KeyError, TypeError):
            error = json.loads(body)["error"]
            return ServiceError(error["code"], f"{self.url}: {error['message']}")
        return self._lost(Exception(f"HTTP {status}"))


def step_of(message: dict[str, Any]) -> Step:
    speech = message["speech"] and tuple(message["speech"])
    return Step(message["end_seconds"], message["new"], speech, message["final"])


def paced(packets: Iterable[np.ndarray], rate: int = RATE) -> Iterator[np.ndarray]:
    """The audio in frames of 0.1 s, each at the time when a microphone would have recorded it."""
    started, sent, size = time.monotonic(), 0, round(rate / 10)
    for packet in packets:
        for frame in np.split(packet, range(size - sent % size, len(packet), size)):
            sent += len(frame)
            time.sleep(max(0.0, started + sent / rate - time.monotonic()))
            yield frame


def _send(
    socket: ClientConnection, packets: Iterable[ArrayLike], rate: int, failures: list[BaseException]
) -> None:
    with suppress(ConnectionClosed):  # The receiver reports it.
        socket.send(json.dumps({"sample_rate": rate}))
        try:
            for packet in packets:
                pcm = np.rint(as_samples(packet) * 32768).clip(-32768, 32767).astype("<i2")
                for start in range(0, len(pcm), FRAME_SAMPLES):
                    socket.send(pcm[start : start + FRAME_SAMPLES].tobytes())
        except ConnectionClosed:
            raise
        except Exception as error:  # Raised once the audio before it is translated.
            failures.append(error)
        socket.send(json.dumps({"end_of_stream": True}))
