"""Slow work, on a pool of threads: Streamlit abandons a run whenever a control is touched."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from majestic.kit.ui import state
from majestic.kit.ui.text import as_text

T = TypeVar("T")
Progress = Callable[[float, float], None]
"""Takes the steps done and the steps in all. It raises once the work is no longer wanted."""

_PATIENCE_S = 0.7
_POLL_S = 0.5
_GRACE_S = 10.0
"""How long work goes on without its user, whose connection may only have dropped."""
_POOL = ThreadPoolExecutor(max_workers=32)
_CLOSING = threading.Event()


class Pending(Exception):
    """What follows needs work that has not finished. The shell leaves it out."""


@dataclass
class BackgroundJob:
    label: str
    """Empty for one that has no bar."""
    inputs: object = None
    changes: Callable[[Any], Mapping[str, Any]] | None = None
    outcome: Future[Any] = field(init=False)
    user_seen_at: float = field(default_factory=time.monotonic)
    share_done: float = 0.0
    stopped: bool = False
    slow: bool = False
    """Whether a run had to go on without it."""
    needed: bool = False
    """Whether this run has asked for it."""
    taken: bool = False
    """Whether a run has seen it finished."""

    @property
    def running(self) -> bool:
        return not (self.stopped or self.outcome.done())

    def stop(self) -> None:
        self.stopped = True

    def progress(self, is_connected: Callable[[], bool], done: float, total: float) -> None:
        if is_connected():
            self.user_seen_at = time.monotonic()
        elif time.monotonic() - self.user_seen_at > _GRACE_S:
            self.stop()
        if self.stopped or _CLOSING.is_set():
            raise CancelledError
        self.share_done = min(done / max(total, 1), 1.0)


def stop_all() -> None:
    """The process cannot end until the pool's threads do."""
    _CLOSING.set()


def jobs() -> dict[str, BackgroundJob]:
    found: dict[str, BackgroundJob] = st.session_state.setdefault("jobs", {})
    return found


def running(key: str) -> bool:
    return key in jobs() and jobs()[key].running


def slow() -> bool:
    """Whether this run's answer rests on work too slow to repeat for a slider's every stop."""
    return any(job.slow and job.needed for job in jobs().values())


def _begin(key: str, job: BackgroundJob, function: Callable[[Progress], object]) -> BackgroundJob:
    mine = jobs()
    if key in mine:
        mine[key].stop()
    context = get_script_run_ctx()
    assert context
    is_connected = partial(runtime.get_instance().is_active_session, context.session_id)
    job.outcome = _POOL.submit(function, partial(job.progress, is_connected))
    mine[key] = job
    return job


def start(
    key: str,
    label: str,
    function: Callable[[Progress], T],
    changes: Callable[[T], Mapping[str, Any]],
) -> None:
    """Run `function` on a thread, then apply the `changes` of its result, on whatever screen."""
    _begin(key, BackgroundJob(label, changes=changes), function)


def result(key: str, label: str, inputs: object, function: Callable[[Progress], T]) -> T:
    """The result of `function`, run on a thread once for these `inputs`; Pending until then."""
    job = jobs().get(key)
    if job is None or job.inputs != inputs:
        job = _begin(key, BackgroundJob(label, inputs), function)
        job.slow = not wait([job.outcome], _PATIENCE_S).done
    job.needed = True
    if job.stopped:
        with st.container(horizontal=True, vertical_alignment="center", key=f"notice_{key}"):
            st.info(as_text(f"Stopped: {label}."))
            st.button("Start again", f"again_{key}", on_click=_forget, args=(key,))
    if job.stopped or not job.outcome.done():
        raise Pending
    job.taken = True
    value: T = job.outcome.result()
    return value


def is_done(key: str, inputs: object) -> bool:
    """Whether the job for these `inputs` has ended. One for others is stopped, to free the CPU."""
    job = jobs().get(key)
    if job is None:
        return False
    if job.inputs != inputs:
        job.stop()
    if job.stopped or not job.outcome.done():
        return False
    job.taken = True
    return True


def quietly(key: str, inputs: object, function: Callable[[Progress], object]) -> None:
    """Run `function` on a thread, with no bar. The page is drawn again when it ends."""
    job = jobs().get(key)
    if job is None or job.stopped or job.inputs != inputs:
        _begin(key, BackgroundJob("", inputs), function)


def _forget(key: str) -> None:
    jobs().pop(key, None)


def collect() -> None:
    """Apply what the started jobs have finished."""
    mine = jobs()
    for key, job in list(mine.items()):
        job.taken, job.needed = not job.running, False
        if job.changes and job.taken:
            if not job.stopped:
                _apply(job, job.changes)
            del mine[key]


def _apply(job: BackgroundJob, changes: Callable[[Any], Mapping[str, Any]]) -> None:
    if state.attempt(lambda: changes(job.outcome.result()), job.label):
        st.toast(as_text(f"Done: {job.label}."))


def bars() -> None:
    """A bar for each running job, and a rerun when one ends."""
    _watch({key: job for key, job in jobs().items() if job.label and not job.taken})


def watch_quiet_jobs() -> None:
    """For a place out of sight, since even an empty element would move the page."""
    _watch({key: job for key, job in jobs().items() if not (job.label or job.taken)})


def _watch(watched: Mapping[str, BackgroundJob]) -> None:
    drawn = state.scenario()

    @st.fragment(run_every=_POLL_S)
    def poll() -> None:
        state.read_controls()
        if state.scenario() is not drawn or not all(job.running for job in watched.values()):
            st.rerun()
        for key, job in watched.items():
            if not job.label:
                continue
            with st.container(horizontal=True, vertical_alignment="center", key=f"notice_{key}"):
                st.progress(job.share_done, f"{as_text(job.label)}…")
                st.button("Stop", f"stop_{key}", on_click=job.stop)

    if watched:
        poll()
