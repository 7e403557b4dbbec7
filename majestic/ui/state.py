"""One user's scenario, kept in step with the URL.

Streamlit's own binding swaps a bad value for the default without a word, so the scenario is
encoded and decoded here. The URL is written only when the user changes something: a write on
load would add a history entry that Back could never get past.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from majestic._checks import InputError
from majestic.scenario import Scenario
from majestic.scenario.link import Opened, from_query, put_aside, to_query
from majestic.screens.view import Action

ANSWER = "answer"
"""The key of the fragment that holds all but the navigation and the sidebar."""


@dataclass
class Session:
    scenario: Scenario = field(default_factory=Scenario)
    query: dict[str, list[str]] = field(default_factory=dict)
    """The URL's query as last read or written."""
    problems: list[str] = field(default_factory=list)
    """What was refused in the last link, file or entry."""
    destination: Action | None = None
    dragged: float | None = None
    """The id of the report from a slider in mid-drag, until the answer to it is drawn."""


def session() -> Session:
    if "session" not in st.session_state:
        st.session_state["session"] = Session()
    found: Session = st.session_state["session"]
    return found


def scenario() -> Scenario:
    return session().scenario


def _query() -> dict[str, list[str]]:
    return {key: st.query_params.get_all(key) for key in st.query_params}


def follow_url() -> None:
    """Take up a link, a page switch or Back."""
    current, query = session(), _query()
    if query != current.query:
        opened, current.problems = from_query(query, current.scenario)
        kept = put_aside(current.scenario).items()
        current.scenario = opened.changed(**{n: v for n, v in kept if n not in query})
        current.query = query


def replace(opened: Opened, *, write_url: bool = True) -> None:
    current = session()
    current.scenario, current.problems = opened
    query = to_query(current.scenario)
    if write_url and {key: [text] for key, text in query.items()} != _query():
        st.query_params.from_dict(query)
    current.query = _query()


def attempt(
    changes: Callable[[], Mapping[str, Any]], about: str = "", *, write_url: bool = True
) -> bool:
    """Apply all of the changes, or none and say why. `about` names their source in a refusal."""
    try:
        replace(Opened(scenario().changed(**changes()), []), write_url=write_url)
    except InputError as error:
        session().problems = [f"{about}: {error}" if about else str(error)]
        return False
    return True


def slide(name: str, move: Mapping[str, Any]) -> None:
    """In mid-drag only the answer is redrawn: the browser pays for every element that is sent."""
    attempt(lambda: {name: move["value"]}, write_url=move["final"])
    if not move["final"]:
        session().dragged = move["id"]
        st.rerun(ANSWER)


def apply(**changes: Any) -> None:
    attempt(lambda: changes)


def act(action: Action) -> None:
    if action.route is None:
        apply(**action.changes)
    else:
        # The shell leaves for it once the run is under way.
        session().destination = action
