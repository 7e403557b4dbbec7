"""One user's scenario, kept in step with the address and the controls.

Streamlit's own binding swaps a bad value for the default without a word, so the scenario is
encoded and decoded here. Each request repeats the address and every control as the browser had
them, which may be before the last answer reached it. Such an echo must not undo that answer.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import streamlit as st
from cachetools import LRUCache
from streamlit.runtime.scriptrunner import get_script_run_ctx

from majestic.core.checks import InputError
from majestic.kit.content import wording
from majestic.kit.links.documents import in_use, put_aside
from majestic.kit.links.fragment import Query
from majestic.kit.links.link import Opened, from_query, to_query
from majestic.kit.scenario import Scenario
from majestic.kit.ui import address
from majestic.kit.view import Action, Screen

Changes = Mapping[str, Any]

FIRST = Scenario(m=2048, k=4096, n=14336, auto_tiling=True)
"""Where the bare address leads: a layer of Llama 3.1 8B."""

_RECEIPT = "receipt"
_ABSENT = object()
_MOST_ACTIONS = 1024
_ASIDE = {"tab", "subject"}
"""Changing only these is not working on a GEMM."""


@dataclass
class Control:
    changes: Callable[[Any], Changes]
    given: list[Any]
    """The values that the browser may show without the user's doing; the newest is last."""


@dataclass
class Session:
    scenario: Scenario = field(default_factory=Scenario)
    query: Query | None = None
    """What the address should hold."""
    receipt: str = ""
    """What a browser that has drawn the last answer sends back."""
    controls: dict[str, Control] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """What was refused in the last link, file or entry."""
    actions: LRUCache[str, Action] = field(default_factory=lambda: LRUCache(_MOST_ACTIONS))
    """By key, those of the buttons drawn lately, since a click may cross with a newer answer."""
    destination: Action | None = None
    left_with: Changes = field(default_factory=dict)
    """The changes of the action that led here from another screen. Its link may omit some."""
    subject: str | None = None
    """That of the screen in view."""
    moved: dict[str, float] = field(default_factory=dict)
    """For each slider, the browser's time of the last move that was applied."""
    answer: object = None
    """Keeps alive the `server.Answer` on screen, of which the browser may ask for frames."""
    id: str = field(default_factory=lambda: uuid4().hex)


def session() -> Session:
    found: Session | None = st.session_state.get("session")
    if found is None:
        found = st.session_state["session"] = Session()
    return found


def scenario() -> Scenario:
    return session().scenario


def outgoing() -> Scenario:
    """What goes to another screen, a file or a pack. Looking at a model makes it the subject.

    Looking at a GEMM does not, since the way to Compare leads through one.
    """
    shown = in_use(scenario())
    return shown.changed(subject="workload") if session().subject == "workload" else shown


def _query_of(opened: Scenario) -> Query:
    return {key: [text] for key, text in to_query(opened).items()}


def _by_history() -> bool:
    """True after Back, Forward or one of our own links. Streamlit then replaces the address."""
    context = get_script_run_ctx()
    return bool(context and context.is_history_navigation)


def _caught_up() -> bool:
    """Whether the browser had drawn our last answer when it sent this request."""
    return bool(st.session_state.get(_RECEIPT, "") == session().receipt)


def read_address(screen: Screen) -> None:
    """Take up a link, a switch of screen or Back, and then what the controls say."""
    if not address.is_known():
        session().query = None  # So that the run which brings the rest takes it up.
        st.stop()
    current, query = session(), address.read()
    is_meant = current.query is None or _by_history() or (query and _caught_up())
    if is_meant and query != current.query:
        previous, current.left_with = current.scenario.changed(**current.left_with), {}
        opened, current.problems = (
            from_query(query, previous, screen.name) if query else Opened(FIRST, [])
        )
        aside = put_aside(current.scenario)
        current.scenario = opened.changed(**{n: aside[n] for n in aside.keys() - query.keys()})
        current.query = query or _query_of(FIRST)
    read_controls()
    current.subject = screen.subject


def ask_for_receipt() -> None:
    """Last in a run: a hidden box, which the browser repeats as it does every control."""
    st.session_state[_RECEIPT] = session().receipt = uuid4().hex
    st.text_input("Receipt", key=_RECEIPT)


def write_address() -> dict[str, str]:
    """The browser fills in a bare address itself: a write would add an entry that traps Back."""
    query, shown = session().query or {}, address.read()
    is_bare = not shown and query == _query_of(FIRST)
    # After Back, an answer that was already on its way may have written over the address.
    return address.write(query, push=_by_history() or not (is_bare or query == shown))


def bind(key: str, value: Any, changes: Callable[[Any], Changes]) -> None:
    """Have the widget with this key show `value`, and apply `changes` of what the user gives it."""
    given = watch(key, value, changes)
    if given[-1] != value:
        given.append(value)
        session().receipt = uuid4().hex
    # What was typed just after a restart can be read only once its widget has been made again.
    if st.session_state.get(key) != value and (key in st.session_state or not is_first_answer()):
        st.session_state[key] = value


def is_first_answer() -> bool:
    """True on arrival, and after the server has restarted."""
    return _RECEIPT not in st.session_state


def watch(key: str, value: Any, changes: Callable[[Any], Changes]) -> list[Any]:
    """Not by a callback, which is lost if the user's next request comes while it runs."""
    control = session().controls.setdefault(key, Control(changes, [value]))
    control.changes = changes
    return control.given


def read_controls() -> None:
    current, caught_up = session(), _caught_up()
    # All are read before any is taken, since each reading is a point at which a run may be ended.
    held = {key: st.session_state.get(key, _ABSENT) for key in list(current.controls)}
    changes: dict[str, Any] = {}
    for key, value in held.items():
        if value is _ABSENT:
            continue
        control = current.controls[key]
        if caught_up:
            del control.given[:-1]
        if value not in control.given:
            control.given[:] = [value]
            changes |= control.changes(value)
    if changes:
        changed, problems = current.scenario.with_valid(changes)
        _take(current, Opened(changed, [wording.with_labels(problem) for problem in problems]))


def _take(current: Session, opened: Opened) -> None:
    changed = opened.scenario != current.scenario
    if current.subject == "gemm" and opened.scenario.differences(current.scenario).keys() - _ASIDE:
        opened = opened._replace(scenario=opened.scenario.changed(subject="gemm"))
    current.scenario, current.problems = opened
    if changed or not opened.problems:
        current.query = _query_of(current.scenario)
        # Until the next answer is drawn, the address that a request repeats is out of date.
        current.receipt = uuid4().hex


def replace(opened: Opened) -> None:
    read_controls()
    _take(session(), opened)


def attempt(changes: Callable[[], Changes], about: str = "") -> bool:
    """Apply all of the changes, or none and say why. `about` names their source in a refusal."""
    read_controls()
    current = session()
    try:
        made = changes()
        _take(current, Opened(current.scenario.changed(**made), []))
    except InputError as error:
        current.problems = [f"{about}: {error}" if about else str(error)]
        return False
    return True


def apply(**changes: Any) -> None:
    attempt(lambda: changes)


def act(action: Action) -> None:
    if action.route is None:
        # The click may have entered a bad value, whose refusal the user has yet to see.
        current = session()
        seen = current.problems if _caught_up() else None
        read_controls()
        unseen = [] if current.problems is seen else current.problems
        apply(**action.changes)
        current.problems = [*unseen, *current.problems]
    else:
        # The browser leaves for it once the run has ended.
        session().destination, session().left_with = action, action.changes
