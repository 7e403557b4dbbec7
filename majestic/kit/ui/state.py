"""One user's scenario, kept in step with the address and the controls.

The session's scenario is the truth. The address and the controls show it, and a run goes:

1. `read_address` takes a link, a switch of screen or Back, which replaces the scenario.
2. `read_controls` takes what the user has entered. Buttons come through `act` and `attempt`.
3. The screen is drawn, and `bind` has each control show the scenario's value.
4. `write_address` has the address show the scenario, and `ask_for_receipt` ends the answer.

In steps 1 and 2 the browser may only be repeating an older answer: `echoes.py` tells. Streamlit's
own binding would swap a bad value for the default without a word, which is why it is not used.

Another screen is reached only by a link, from `query_to`. The session supplies what a link cannot
hold: files that are too large, files that are not in use, and a scenario that waits while the user
visits a study's cell or a workload's row (`links/visits.py`).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import streamlit as st
from cachetools import LRUCache
from streamlit.runtime.scriptrunner import get_script_run_ctx

from majestic.core.checks import InputError
from majestic.kit.catalogue import SCREENS
from majestic.kit.content import wording
from majestic.kit.links.documents import in_use, put_aside, with_put_aside
from majestic.kit.links.fragment import Query
from majestic.kit.links.link import OPENED_FROM, Opened, from_query, left_out, to_query
from majestic.kit.links.migrations import origin_of
from majestic.kit.links.visits import Trail, Visits
from majestic.kit.scenario import Scenario
from majestic.kit.ui import address
from majestic.kit.ui.echoes import Changes as Changes
from majestic.kit.ui.echoes import Echoes
from majestic.kit.view import Action, Screen

FIRST = Scenario(m=2048, k=4096, n=14336, auto_tiling=True)
"""Where the bare address leads: a layer of Llama 3.1 8B."""

_MOST_ACTIONS = 1024
_MOST_LARGE_FILES = 8


@dataclass
class Session:
    scenario: Scenario = field(default_factory=Scenario)
    problems: list[str] = field(default_factory=list)
    """What was refused in the last link, file or entry."""
    screen: Screen | None = None
    """The one in view."""
    query: Query | None = None
    """What the address should hold."""
    destination: Action | None = None
    """An action that leads to another screen. The browser leaves once the run has ended."""
    is_newcomer: bool = False
    """Whether the session began at a bare address, and has opened no scenario file."""
    seen: set[str] = field(default_factory=set)
    """The screens that have been in view."""
    echoes: Echoes = field(default_factory=Echoes)
    visits: Visits = field(default_factory=Visits)
    """The scenarios that wait while a study's cell or a workload's row is open."""
    large_files: LRUCache[str, Any] = field(default_factory=lambda: LRUCache(_MOST_LARGE_FILES))
    """What our links had to leave out, by the names that they gave instead."""
    actions: LRUCache[str, Action] = field(default_factory=lambda: LRUCache(_MOST_ACTIONS))
    """By key, those of the buttons drawn lately, since a click may cross with a newer answer."""
    moved: dict[str, float] = field(default_factory=dict)
    """For each slider, the browser's time of the last move that was applied."""
    answer: object = None
    """Keeps alive the `server.Answer` on screen, of which the browser may ask for frames."""
    id: str = field(default_factory=lambda: uuid4().hex)

    @property
    def subject(self) -> str | None:
        """That of the screen in view, where it can speak of only one."""
        return self.screen.subject if self.screen else None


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


# The address


def read_address(screen: Screen) -> None:
    """Take up a link, a switch of screen or Back, and then what the controls say."""
    current = session()
    if not address.is_known():
        current.query = None  # So that the run which brings the rest takes it up.
        st.stop()
    query = address.read()
    is_meant = current.query is None or _by_history() or (query and current.echoes.is_caught_up)
    if is_meant and query != current.query:
        _arrive(query, screen)
    read_controls()
    current.screen = screen
    current.seen.add(screen.name)


def _by_history() -> bool:
    """True after Back, Forward or one of our own links. Streamlit then replaces the address."""
    context = get_script_run_ctx()
    return bool(context and context.is_history_navigation)


def _arrive(query: Query, screen: Screen) -> None:
    current = session()
    aside = put_aside(current.visits.waiting_on(screen.name) or current.scenario)
    if query:
        opened = from_query(query, current.large_files, screen.name)
    else:
        opened = Opened(_first_on(screen), [])
        current.is_newcomer = True
    current.scenario, current.problems = with_put_aside(opened.scenario, aside), opened.problems
    current.query = query or _address_of(opened.scenario)
    current.visits.arrive(tuple(",".join(query.get(OPENED_FROM, ())).split(",")))
    if (origin := origin_of(query)) and origin != screen.name:
        waiting = from_query(query, screen=origin).scenario
        current.visits.trail = current.visits.leave(origin, waiting)


def _on_the_way_to(screen: Screen) -> list[Screen]:
    """Its group's screens, up to itself. A first question builds on those before it."""
    group = [each for each in SCREENS.values() if each.group == screen.group]
    return group[: [each.name for each in group].index(screen.name) + 1]


def _first_on(screen: Screen | None) -> Scenario:
    first = FIRST
    for each in _on_the_way_to(screen) if screen and screen.first else ():
        first = first.changed(**each.first)
    return first


def first_question(screen: Screen) -> Changes:
    """What a link to this screen adds for a newcomer, who has yet to ask it anything."""
    current = session()
    if not (current.is_newcomer and screen.first) or screen.name in current.seen:
        return {}
    changes: dict[str, Any] = {}
    for each in _on_the_way_to(screen):
        is_untouched = all(getattr(scenario(), name) == getattr(FIRST, name) for name in each.first)
        if is_untouched and each.name not in current.seen:
            changes |= each.first
    return changes


def write_address() -> dict[str, str]:
    """The browser fills in a bare address itself: a write would add an entry that traps Back."""
    query, shown = session().query or {}, address.read()
    is_bare = not shown and query == _address_of(_first_on(session().screen))
    # After Back, an answer that was already on its way may have written over the address.
    return address.write(query, push=_by_history() or not (is_bare or query == shown))


def query_to(screen: Screen, changes: Changes, *, visit: bool = False) -> dict[str, str]:
    """The link to another screen, with these changes. For a `visit`, this scenario waits here."""
    current, visits = session(), session().visits
    if visit and current.screen:
        carried, tab, trail = outgoing(), "", visits.leave(current.screen.name, current.scenario)
    elif waiting := visits.waiting_on(screen.name):
        carried, tab, trail = waiting, waiting.tab, visits.trail_on(screen.name)
    else:
        carried, tab, trail = outgoing(), "", visits.trail
    # Checking a changed scenario is slow, and every run draws links that change only the tab.
    if changes.keys() - {"tab"}:
        subject = {"subject": screen.subject} if screen.subject else {}
        carried = carried.changed(**{**subject, **changes})
    elif first := first_question(screen):
        carried = carried.changed(**first)
    query = _query_of(carried, trail) | {"tab": changes.get("tab") or tab}
    if not query["tab"]:
        del query["tab"]
    return query


def _query_of(shown: Scenario, trail: Trail) -> dict[str, str]:
    session().large_files.update(left_out(shown))
    query = to_query(shown)
    if trail:
        query[OPENED_FROM] = ",".join(trail)
    return query


def _address_of(shown: Scenario, trail: Trail = ()) -> Query:
    return {key: [text] for key, text in _query_of(shown, trail).items()}


# The controls


def bind(key: str, value: Any, changes: Callable[[Any], Changes]) -> None:
    """Have the widget with this key show `value`, and apply `changes` of what the user gives it."""
    session().echoes.watch(key, value, changes)
    session().echoes.show(key, value)


def read_controls() -> None:
    if changes := session().echoes.entered():
        edited, problems = scenario().with_valid(changes)
        _edit(edited, [wording.with_labels(problem) for problem in problems])


def ask_for_receipt() -> None:
    session().echoes.ask_for_receipt()


# Changing the scenario


def apply(**changes: Any) -> None:
    attempt(lambda: changes)


def attempt(changes: Callable[[], Changes], about: str = "") -> bool:
    """Apply all of the changes, or none and say why. `about` names their source in a refusal."""
    read_controls()
    try:
        made = changes()
        _edit(scenario().changed(**made), [])
    except InputError as error:
        session().problems = [f"{about}: {error}" if about else str(error)]
        return False
    return True


def act(action: Action) -> None:
    current = session()
    if action.route is not None:
        current.destination = action
        return
    # The click may have entered a bad value, whose refusal the user has yet to see.
    seen = current.problems if current.echoes.is_caught_up else None
    read_controls()
    unseen = [] if current.problems is seen else current.problems
    apply(**action.changes)
    current.problems = [*unseen, *current.problems]


def replace(opened: Opened) -> None:
    """Make this, whole, the user's own scenario. That ends any visit."""
    read_controls()
    session().visits.trail = ()
    session().is_newcomer = False
    _take(opened.scenario, opened.problems)


def _edit(edited: Scenario, problems: list[str]) -> None:
    """Working on a screen that speaks only of a GEMM makes the GEMM the subject."""
    current = session()
    is_work = edited.differences(current.scenario).keys() - {"tab", "subject"}
    if is_work and current.subject == "gemm":
        edited = edited.changed(subject="gemm")
    current.visits.share_documents(current.scenario, edited)
    _take(edited, problems)


def _take(taken: Scenario, problems: list[str]) -> None:
    current = session()
    if taken != current.scenario or not problems:
        current.query = _address_of(taken, current.visits.trail)
        current.echoes.fall_behind()
    current.scenario, current.problems = taken, problems
