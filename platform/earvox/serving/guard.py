"""Who may call the service."""

import base64
import hmac
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote_to_bytes, urlsplit

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from earvox.serving.refusals import Refusal
from earvox.serving.service import Service
from earvox.serving.settings import is_loopback

GUARDED = ("/v1/", "/metrics")  # The page and /healthz hold nothing secret.
# A browser cannot set a socket's headers, so OpenAI's clients send the key as a subprotocol.
KEY_PROTOCOL = "openai-insecure-api-key."


def refused(service: Service, refusal: Refusal) -> Response:
    service.monitor.count(refusal)
    headers = {"Retry-After": "5"} if refusal.status in (429, 503) else None
    return JSONResponse({"error": refusal.as_openai()}, refusal.status, headers)


class Guard:
    def __init__(self, app: ASGIApp, service: Service, key: SecretStr | None) -> None:
        self._app, self._service, self._key = app, service, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["path"].startswith(GUARDED) else None
        await (refused(self._service, refusal) if refusal else self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        allowed = (None, f"http://{host}", f"https://{host}", *self._service.settings.allow_origin)
        if origin not in allowed:
            return Refusal("forbidden_origin", "pages of other sites need --allow-origin")
        if self._key is None:
            # Another site can point its own name at this machine, and so become the same origin.
            if not _names_loopback(host):
                return Refusal("forbidden_origin", "without an API key, use localhost or 127.0.0.1")
            return None
        key = self._key.get_secret_value().encode()
        if any(hmac.compare_digest(key, given) for given in _keys(scope, headers)):
            return None
        return Refusal("invalid_api_key", "the API key is missing or wrong")


def _names_loopback(host: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    return False


def _keys(scope: Scope, headers: Headers) -> Iterator[bytes]:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield credentials.encode("latin-1")
    if scheme.lower() == "basic":  # ws://any:KEY@host, for clients that take only a URL
        with suppress(ValueError):
            yield base64.b64decode(credentials).partition(b":")[2]
    for protocol in scope.get("subprotocols", ()):
        if protocol.startswith(KEY_PROTOCOL):
            yield unquote_to_bytes(protocol.removeprefix(KEY_PROTOCOL))
