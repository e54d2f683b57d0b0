"""What `earvox serve` and a Serve config's `args` may say, and the service's fixed limits."""

import os
import socket
from ipaddress import ip_address
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from earvox.errors import UserError
from earvox.languages import target_code
from earvox.lists import comma_list
from earvox.pipelines.settings import ModelChoice
from earvox.prompts import ProtocolName

MAX_FRAME_BYTES = 2**24
MAX_UPLOAD_BYTES = 2**32
QUEUED_BOUNDARIES = 16  # of one stream. With that many, its socket is not read.
MOST_LANES = 16
RECOVERY_SECONDS = 600  # for which a stream waits for a decoder
SHORTEST_KEY = 16


def _split(value: object) -> object:
    return comma_list(value) if isinstance(value, str) else value


_List = Annotated[list[str], BeforeValidator(_split)]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class ServeSettings(ModelChoice, frozen=True):
    adapter: _List = Field([])  # each a folder, or name=folder
    wait_policy: str | None = None
    to: Annotated[str, AfterValidator(target_code)] | None = None
    protocol: ProtocolName | None = None
    policy: str | None = None
    value: float | None = None
    vad: bool = True
    block_seconds: float | None = None

    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8000, ge=1, le=65535)
    allow_origin: _List = Field([])

    min_replicas: int = Field(1, ge=1)
    max_replicas: int | None = Field(None, ge=1)
    streams_per_replica: int | None = Field(None, ge=1)
    max_streams: int | None = Field(None, ge=1)
    scale_down_seconds: float = Field(300, ge=0)
    idle_seconds: float = Field(300, gt=0)
    drain_seconds: float = Field(15, ge=0)

    @property
    def spare_lanes(self) -> int:
        """Segments that all uploads share, beside one each. More would hold live streams up."""
        return min(MOST_LANES, (self.streams_per_replica or 0) // 4)

    @property
    def url(self) -> str:
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, self.port), family=family, backlog=2048)
        except OSError as error:
            raise UserError(
                f"cannot listen at {self.url} ({error.strerror}); change --host or --port"
            ) from error

    def api_key(self) -> SecretStr | None:
        """From the environment only, because others can read a command line or a Serve config."""
        from earvox.client import KEY_VARIABLE

        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not key and not is_loopback(self.host):
            raise UserError(f"other machines can reach {self.host}; set {KEY_VARIABLE} to a secret")
        if 0 < len(key) < SHORTEST_KEY:
            raise UserError(
                f"{KEY_VARIABLE} is easy to guess; use {SHORTEST_KEY} characters or more"
            )
        return SecretStr(key) if key else None
