"""All users share one interpreter. Runs take turns on it, and work ahead has what they leave.

Threads that contend for it instead waste a sixth of its time.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from streamlit.runtime.state import SafeSessionState

T = TypeVar("T")

_LONGEST_TURN_S = 0.4
_LULL_S = 0.1
"""After a run, for its answer to go out."""

_RUNS: set[int] = set()
_TURN, _SPARE_TURN = threading.Lock(), threading.Lock()
_last_run_ended = 0.0


class _NoRoom(Exception):
    pass


def lock_state_by_session() -> None:
    """Streamlit gives each run a lock of its own, so one that overtakes another may crash."""
    locks, original = WeakValueDictionary[int, Any](), SafeSessionState.__init__

    def init(self: SafeSessionState, state: Any, yield_callback: Callable[[], None]) -> None:
        original(self, state, yield_callback)
        vars(self)["_lock"] = locks.setdefault(id(state), self._lock)

    SafeSessionState.__init__ = init  # type: ignore[method-assign]


@contextmanager
def run() -> Iterator[None]:
    """Around a real request. It does not wait for a slow one to end."""
    global _last_run_ended
    _RUNS.add(threading.get_ident())
    has_turn = _TURN.acquire(timeout=_LONGEST_TURN_S)
    try:
        yield
    finally:
        _last_run_ended = time.monotonic()
        if has_turn:
            _TURN.release()
        _RUNS.discard(threading.get_ident())


def spare(work: Callable[[Callable[[], None]], T], deadline: float) -> T | None:
    """Does work that can wait, which is given a pause to call now and then.

    None if runs or other such work keep it waiting past the `deadline`, on the monotonic clock.
    """

    def pause() -> None:
        while _RUNS or time.monotonic() < _last_run_ended + _LULL_S:
            if time.monotonic() > deadline:
                raise _NoRoom
            time.sleep(_LULL_S / 4)

    if not _SPARE_TURN.acquire(timeout=max(deadline - time.monotonic(), 0)):
        return None
    try:
        pause()
        return work(pause)
    except _NoRoom:
        return None
    finally:
        _SPARE_TURN.release()
        # Lets the server's own thread in, and the next user's work.
        time.sleep(0.0002)
