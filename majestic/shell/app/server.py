"""What the web server does besides running screens: frames, plotly.js, and whom it answers."""

import asyncio
import gc
import multiprocessing
import webbrowser
from collections.abc import AsyncIterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Literal
from uuid import uuid4
from weakref import WeakValueDictionary

import streamlit as st
from pydantic import BaseModel, Field, FiniteFloat, ValidationError
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from majestic.core.checks import shown
from majestic.core.lazy import cached_property
from majestic.core.settings import Number
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.ui import frames, work
from majestic.shell.app import hosts

MAX_REQUEST_BYTES = 4096
MAX_STOPS = 32
MAX_WAITING = 64
_BATCH_S = 0.2
"""How long the worker spends on a request, shared among all that are waiting."""


@dataclass
class ShownAnswer:
    """What a session has on screen. A request for frames names it, and carries no scenario."""

    screen: str
    scenario: Scenario
    id: str = field(default_factory=lambda: uuid4().hex)

    def __post_init__(self) -> None:
        _ANSWERS[self.id] = self

    @cached_property
    def settings(self) -> frames.Written:
        return frames.written(self.scenario)


_ANSWERS = WeakValueDictionary[str, ShownAnswer]()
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
        self.pool = ProcessPoolExecutor(
            max_workers=1, mp_context=spawn, initializer=frames.prepare_the_process
        )
        self.pool.submit(int)  # Start the process now, since that takes a second.

    async def batch(self, wanted: _Wanted) -> Response:
        async with self.slots:
            # Looked up only now, so that nothing is spent on a slider that has been let go.
            if (answer := _ANSWERS.get(wanted.answer)) is None:
                return PlainTextResponse("That answer is no longer on screen", status_code=404)
            pool, budget_s = self.pool, _BATCH_S / self.waiting
            job = partial(
                frames.batch, answer.screen, answer.settings, wanted.name, wanted.values, budget_s
            )
            del answer  # Or this request would keep it alive for the next.
            try:
                made = await asyncio.wrap_future(pool.submit(job))
            except BrokenExecutor:
                if pool is self.pool:
                    self.start()
                return PlainTextResponse(
                    "The process that makes frames is restarting", status_code=503
                )
        return Response(made, media_type="application/json", headers={"Content-Encoding": "gzip"})


_WORKER = _FrameWorker()


async def _body_within_limit(request: Request) -> bytes | None:
    """Counted as it arrives, since a chunked body need not be as long as its header says."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            return None
    return body


async def _frames(request: Request) -> Response:
    try:
        body = await _body_within_limit(request)
        if body is None:
            # Left open, the connection would go on to read the rest.
            text = f"A request has at most {MAX_REQUEST_BYTES:,} bytes"
            return PlainTextResponse(text, status_code=413, headers={"Connection": "close"})
        wanted = _Wanted.model_validate_json(body)
    except (ValidationError, ClientDisconnect) as error:
        return PlainTextResponse(str(error), status_code=400)
    if not isinstance(SETTINGS.get(wanted.name), Number):
        return PlainTextResponse(f"{shown(wanted.name)} has no slider", status_code=400)
    if _WORKER.waiting >= MAX_WAITING:
        return PlainTextResponse("Too many requests for frames are waiting", status_code=503)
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
    """The app answers to the names that its owner has listed, or else to this machine's own."""
    if listed := st.get_option("server.allowedHosts"):
        return [Middleware(hosts.HostGuard, names=listed, allow_own_address=False)]
    address = st.get_option("server.address") or "0.0.0.0"
    names = hosts.own_names(address, is_proxied=bool(_base_path()))
    return [Middleware(hosts.HostGuard, names=names, allow_own_address=True)]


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
