"""The web page's server. It has no route that takes a path, and the page loads nothing from anywhere else."""

import asyncio
import ipaddress
import json
import secrets
import signal
import socket
import sys
import tempfile
from collections.abc import Awaitable, Callable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from feature_extraction.errors import InputError
from nlvl.data.amount import parse_amount
from nlvl.data.queries import validate_query
from nlvl.inference.chapterer import Chapterer
from nlvl.inference.localizer import Localizer
from nlvl.views.figures import render
from nlvl.views.timeline_plot import plot_timeline
from nlvl.web.uploads import MOMENTS, Upload, Uploads

STATIC = {
    "/": ("nlvl.web", "page.html", "text/html"),
    "/page.js": ("nlvl.web", "page.js", "text/javascript"),
    "/style.css": ("nlvl.views", "style.css", "text/css"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}
COOKIE, MAX_QUESTION_BYTES = "nlvl_visitor", 32_768
Handler = Callable[[Request], Awaitable[Response]]


def _json(document: Any, status: int = 200) -> Response:
    return Response(json.dumps(document), status, media_type="application/json")


async def _question(request: Request) -> dict[str, Any]:
    body = b""
    async for part in request.stream():
        if len(body := body + part) > MAX_QUESTION_BYTES:
            raise HTTPException(413, "the request is too long")
    try:
        return dict(json.loads(body))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError("expected a JSON object") from error


class Site:
    """With `local`, only requests addressed to this machine are answered, so no other site can borrow its name."""

    def __init__(self, uploads: Uploads, max_upload: int, local: bool) -> None:
        self.uploads, self.max_upload, self.local = uploads, max_upload, local
        routes: list[tuple[str, str, Handler]] = [
            *(("GET", path, self.static) for path in STATIC),
            ("GET", "/limits", self.limits),
            ("POST", "/videos", self.upload),
            ("GET", "/videos/{id}", self.state),
            ("GET", "/videos/{id}/file", self.file),
            ("POST", "/videos/{id}/ahead", self.ahead),
            ("POST", "/videos/{id}/locate", self.locate),
        ]
        self.app = Starlette(routes=[Route(path, self._guarded(one), methods=[verb]) for verb, path, one in routes])

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: Request) -> Response:
            request.state.visitor = request.cookies.get(COOKIE) or secrets.token_urlsafe(24)
            try:
                if self.local and not _is_loopback(request.url.hostname or ""):
                    raise HTTPException(400, "this server answers only as localhost")
                # Another site's page cannot add a header of its own to a request.
                if request.method == "POST" and "x-nlvl" not in request.headers:
                    raise HTTPException(403, "the header X-Nlvl is missing")
                response = await handler(request)
            except HTTPException as error:
                response = _json({"error": error.detail}, error.status_code)
            except asyncio.CancelledError:
                self.uploads.clear()
                response = _json({"error": "the server has stopped"}, 503)
            except (InputError, OSError, ClientDisconnect) as error:
                upload = getattr(request.state, "upload", None)
                response = _json({"error": upload.explain(error) if upload else str(error)}, 400)
            response.headers.update(HEADERS)
            if not request.cookies.get(COOKIE):
                response.set_cookie(COOKIE, request.state.visitor, httponly=True, samesite="strict")
            return response

        return guarded

    def _own(self, request: Request) -> Upload:
        request.state.upload = upload = self.uploads.find(request.state.visitor, request.path_params["id"])
        if upload is None:
            raise HTTPException(404, "this video is no longer here; upload it again")
        return upload

    async def static(self, request: Request) -> Response:
        package, name, kind = STATIC[request.scope["path"]]
        return Response((files(package) / "static" / name).read_bytes(), media_type=kind)

    async def limits(self, _: Request) -> Response:
        return _json({"max_upload": self.max_upload})

    async def upload(self, request: Request) -> Response:
        name, size = request.query_params.get("name", "the video")[:255], 0
        too_large = HTTPException(413, f"{name} is over the limit of {self.max_upload / 2**20:g} MB")
        if int(request.headers.get("content-length", 0)) > self.max_upload:
            raise too_large
        request.state.upload = upload = self.uploads.begin(request.state.visitor, name)
        try:
            with upload.file.open("wb") as file:
                async for part in request.stream():
                    if (size := size + len(part)) > self.max_upload:
                        raise too_large
                    file.write(part)
            await run_in_threadpool(upload.open)
        except BaseException:
            self.uploads.drop(request.state.visitor, upload)
            raise
        return _json({"id": upload.folder.name, "duration": upload.source.duration})

    async def state(self, request: Request) -> Response:
        upload = self._own(request)
        working, (done, total) = upload.working, upload.progress
        chapters = [chapter._asdict() for chapter in upload.chapters] if upload.chapters else None
        known = {"playable": bool(upload.playable), "chapters": chapters, "error": upload.error}
        return _json({"working": working, "done": done, "total": total, **known})

    async def file(self, request: Request) -> Response:
        if not (playable := self._own(request).playable):
            raise HTTPException(404, "the video is still being converted")
        return FileResponse(playable[0], media_type=playable[1])

    async def ahead(self, request: Request) -> Response:
        self._own(request).encode_ahead(bool((await _question(request)).get("ahead")))
        return _json({})

    async def locate(self, request: Request) -> Response:
        upload, question = self._own(request), await _question(request)
        query, budget, inches = str(question.get("query", "")), question.get("budget"), question.get("inches")
        validate_query(query)
        width = min(max(2.5, inches), 12) if isinstance(inches, int | float) else 8

        def answer() -> dict[str, Any]:
            moments = upload.locate(query, None if budget is None else parse_amount(budget))
            found = replace(moments.answer, moments=list(moments))
            return {
                "query": query,
                "moments": [moment._asdict() for moment in moments],
                "clips_encoded": found.clips_encoded,
                "clips_total": found.clips_total,
                "timeline": render(
                    plot_timeline(found, top_k=MOMENTS, width=width, title=False), "svg", dpi=130
                ).decode(),
            }

        return _json(await run_in_threadpool(answer))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(host: str, port: int) -> socket.socket:
    try:
        listening = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def run(listening: socket.socket, localizer: Localizer, chapterer: Chapterer, max_upload: int) -> None:
    """Serve until interrupted, and then delete every upload."""
    localizer.encoder()
    localizer.model.text.tokens(["so that the first visitor does not wait for the model"])
    host, port = listening.getsockname()[:2]
    # Uvicorn raises the signal again once it has stopped, and by default that would skip the cleaning up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="nlvl-", ignore_cleanup_errors=True) as folder:
        site = Site(Uploads(Path(folder), localizer, chapterer), max_upload, _is_loopback(host))
        print(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
        uvicorn.Server(uvicorn.Config(site.app, log_level="warning", timeout_graceful_shutdown=2)).run([listening])
