"""What the web server does besides running screens: frames, plotly.js, and whom it answers."""

import asyncio
import gc
import multiprocessing
import webbrowser
from collections.abc import AsyncIterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal
from uuid import uuid4
from weakref import WeakValueDictionary

import streamlit as st
from pydantic import BaseModel, Field, FiniteFloat, ValidationError
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from majestic.core.checks import shown
from majestic.core.lazy import cached_property
from majestic.core.settings import Number
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.ui import frames, work

LOOPBACK = ("127.0.0.1", "localhost", "*.localhost", "[::1]")

MAX_REQUEST_BYTES = 4096
MAX_STOPS = 32
MAX_WAITING = 64
_BATCH_S = 0.2
"""How long the worker spends on a request, shared among all that are waiting."""


@dataclass
class Answer:
    """What a session has on screen. A request for frames names it, and carries no scenario."""

    screen: str
    scenario: Scenario
    id: str = field(default_factory=lambda: uuid4().hex)

    def __post_init__(self) -> None:
        _ANSWERS[self.id] = self

    @cached_property
    def settings(self) -> frames.Written:
        return frames.written(self.scenario)


_ANSWERS = WeakValueDictionary[str, Answer]()
"""Each is held by its session alone, and so goes when the next is drawn."""


class _Wanted(BaseModel):
    answer: str
    name: str
    values: list[int | FiniteFloat | Literal["unlimited"] | None] = Field(
        min_length=1, max_length=MAX_STOPS
    )


class _FrameWorker:
    """One more process, and the queue for it."""

    def __init__(self) -> None:
        self.waiting = 0
        # Two, so that the next request is at hand when one ends.
        self.slots = asyncio.Semaphore(2)

    def start(self) -> None:
        # Forking a process that has threads can deadlock it.
        spawn = multiprocessing.get_context("spawn")
        self.pool = ProcessPoolExecutor(1, spawn, frames.prepare_the_process)
        self.pool.submit(int)  # Start the process now, since that takes a second.

    async def batch(self, wanted: _Wanted) -> Response:
        async with self.slots:
            # Looked up only now, so that nothing is spent on a slider that has been let go.
            if (answer := _ANSWERS.get(wanted.answer)) is None:
                return PlainTextResponse("That answer is no longer on screen", 404)
            pool, budget_s = self.pool, _BATCH_S / self.waiting
            job = answer.screen, answer.settings, wanted.name, wanted.values, budget_s
            del answer  # Or this request would keep it alive for the next.
            try:
                made = await asyncio.wrap_future(pool.submit(frames.batch, *job))
            except BrokenExecutor:
                if pool is self.pool:
                    self.start()
                return PlainTextResponse("The process that makes frames is restarting", 503)
        return Response(made, media_type="application/json", headers={"Content-Encoding": "gzip"})


_WORKER = _FrameWorker()


async def _frames(request: Request) -> Response:
    try:
        if not 0 < int(request.headers.get("content-length", 0)) <= MAX_REQUEST_BYTES:
            return PlainTextResponse(f"A request has 1 to {MAX_REQUEST_BYTES:,} bytes", 413)
        wanted = _Wanted.model_validate_json(await request.body())
    except (ValidationError, ClientDisconnect) as error:
        return PlainTextResponse(str(error), 400)
    if not isinstance(SETTINGS.get(wanted.name), Number):
        return PlainTextResponse(f"{shown(wanted.name)} has no slider", 400)
    if _WORKER.waiting >= MAX_WAITING:
        return PlainTextResponse("Too many requests for frames are waiting", 503)
    _WORKER.waiting += 1
    try:
        return await _WORKER.batch(wanted)
    finally:
        _WORKER.waiting -= 1


def _base_path() -> str:
    return f"/{st.get_option('server.baseUrlPath').strip('/')}".rstrip("/")


def routes() -> list[BaseRoute]:
    return [
        Route(f"{_base_path()}/frames", _frames, methods=["POST"]),
        Mount(f"{_base_path()}/plotly", StaticFiles(packages=[("plotly", "package_data")])),
    ]


def guards() -> list[Middleware]:
    """Refuses a foreign `Host`, by which a web page could reach a server on its reader's machine.

    An app on another address, or under a proxy's base path, has names that only its owner knows.
    """
    address = st.get_option("server.address")
    is_private = address in (*LOOPBACK, "::1") and not _base_path()
    hosts = st.get_option("server.allowedHosts") or (LOOPBACK if is_private else ["*"])
    return [Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)]


@asynccontextmanager
async def lifespan(app: st.App) -> AsyncIterator[None]:
    # Searching the libraries' objects for garbage took an eighth of each run.
    gc.freeze()
    # Collect young objects seldom, but old ones often enough to free closed sessions.
    gc.set_threshold(20_000, 3, 3)
    _WORKER.start()
    if not st.get_option("server.headless"):
        # Streamlit opens a browser for a plain script, but not for an `st.App`.
        scheme = "https" if st.get_option("server.sslCertFile") else "http"
        host = f"{st.get_option('browser.serverAddress')}:{st.get_option('server.port')}"
        url = f"{scheme}://{host}{_base_path()}"
        asyncio.get_running_loop().run_in_executor(None, webbrowser.open, url)
    yield
    work.stop_all()
    _WORKER.pool.shutdown(cancel_futures=True)
