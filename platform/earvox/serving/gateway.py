"""The gateway deployment and its routes.

It listens by itself. Serve's proxy reads whatever a client sends into a queue without a limit, so
behind it a fast client could not be slowed.
"""

import asyncio
import gc
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import SecretStr
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp
from starlette.websockets import WebSocket

from earvox.serving.catalogue import Catalogue
from earvox.serving.guard import Guard, refused
from earvox.serving.monitor import Monitor
from earvox.serving.realtime import Realtime
from earvox.serving.refusals import Refusal
from earvox.serving.remote import Decoders
from earvox.serving.service import Service
from earvox.serving.settings import MAX_FRAME_BYTES, ServeSettings
from earvox.serving.simulstream import Simulstream
from earvox.serving.sockets import Connection
from earvox.serving.upload import Uploads

PAGE = Path(__file__).with_name("page")
PAGE_POLICY = "default-src 'self'; media-src blob:; img-src data:; frame-ancestors 'none'"
COUNTING_SECONDS = 1.0


class Gateway:
    async def __init__(  # type: ignore[misc]
        self, settings: ServeSettings, catalogue: Catalogue, key: SecretStr | None, decoders: Any
    ) -> None:
        self._service = Service(settings, catalogue, Decoders(decoders, Monitor()))
        self._decoders, self._replicas = decoders, 0
        config = uvicorn.Config(
            self._routes(key),
            ws="websockets-sansio",
            ws_max_size=MAX_FRAME_BYTES,
            ws_per_message_deflate=False,
            ws_ping_interval=None,  # A slowed client's answer would wait behind its audio.
            lifespan="off",
            proxy_headers=False,
            access_log=False,
            log_config=None,
            log_level="error",
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)
        sockets = [settings.listen()]
        self._tasks = [
            asyncio.create_task(self._server.serve(sockets)),
            asyncio.create_task(self._count_replicas()),
        ]
        gc.freeze()

    def _routes(self, key: SecretStr | None) -> ASGIApp:
        service = self._service
        app = Starlette(
            routes=[
                WebSocketRoute("/v1/realtime/translations", partial(self._connect, Realtime)),
                WebSocketRoute("/v1/simulstream", partial(self._connect, Simulstream)),
                Route("/v1/audio/translations", Uploads(service), methods=["POST"]),
                Route("/v1/models", self._models),
                Route("/v1/trained_on", self._trained_on),
                Route("/healthz", self._health),
                Route("/metrics", self._metrics),
                Route("/", self._page),
                Mount("/page", StaticFiles(directory=PAGE)),
            ]
        )
        origins = service.settings.allow_origin
        return CORSMiddleware(Guard(app, service, key), origins, ["GET", "POST"], ["*"])

    async def _connect(self, protocol: type[Connection], socket: WebSocket) -> None:
        await protocol(self._service, socket).run()

    async def _models(self, _: Request) -> Response:
        limit = {"max_streams": self._service.settings.max_streams}
        return JSONResponse(self._service.catalogue.listing() | limit)

    async def _trained_on(self, request: Request) -> Response:
        """Digests of the recordings of an adapter and the wait policy, which sweeps keep out."""
        catalogue = self._service.catalogue
        try:
            adapter = catalogue.adapter(request.query_params.get("adapter", ""))
        except Refusal as refusal:
            return refused(self._service, refusal)
        seen = [
            await asyncio.to_thread(p.trained_on) for p in (adapter, catalogue.wait_policy) if p
        ]
        return JSONResponse(sorted(set().union(*seen)))

    async def _health(self, _: Request) -> Response:
        state = "draining" if self._service.draining else "ready" if self._replicas else "loading"
        about = {"status": state, "replicas": self._replicas}
        return JSONResponse(about, 200 if state == "ready" else 503)

    async def _metrics(self, _: Request) -> Response:
        text = generate_latest(self._service.monitor.registry)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    async def _page(self, _: Request) -> Response:
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": PAGE_POLICY})

    async def _count_replicas(self) -> None:
        app, name = self._decoders.app_name, self._decoders.deployment_name
        while True:
            with suppress(KeyError, RayError, RayServeException):  # as the controller restarts
                status = (await asyncio.to_thread(serve.status)).applications[app]
                self._replicas = status.deployments[name].replica_states.get("RUNNING", 0)
                self._service.monitor.replicas.set(self._replicas)
            await asyncio.sleep(COUNTING_SECONDS)

    async def ready(self) -> None:
        while not self._replicas:
            await asyncio.sleep(0.05)

    async def drain(self) -> None:
        if not self._server.should_exit:
            await self._service.drain()
            self._server.should_exit = True
            await self._tasks[0]

    async def __del__(self) -> None:  # Serve awaits it.
        if hasattr(self, "_tasks"):
            await self.drain()
