"""Why the service turns something down, in terms that each protocol can pass on."""

from typing import Any

# By code: the HTTP status, and the code with which a socket closes.
_KINDS = {
    "invalid_request": (400, 1008),
    "invalid_language": (400, 1008),
    "invalid_audio": (400, 1007),
    "invalid_api_key": (401, 1008),
    "forbidden_origin": (403, 1008),
    "model_not_found": (404, 1008),
    "idle_timeout": (408, 1008),
    "too_large": (413, 1009),
    "too_many_streams": (429, 1013),
    "decoder_failed": (500, 1011),
    "no_decoder": (503, 1013),
    "shutting_down": (503, 1012),
}
MAX_MESSAGE = 600  # It may quote the client.


class Refusal(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message[:MAX_MESSAGE].encode(errors="replace").decode()
        self.status, self.close_code = _KINDS[code]

    def as_openai(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"type": kind, "code": self.code, "message": self.message, "param": None}
