"""Links between screens. Streamlit's own would drop the scenario, or a value just typed."""

from collections.abc import Callable, Mapping
from html import escape

import streamlit as st

from majestic.kit.catalogue import SCREENS
from majestic.kit.links.fragment import query_and_fragment
from majestic.kit.links.link import LOCAL_APP, Opened, address_of
from majestic.kit.ui import state
from majestic.kit.view import Action, Screen


def base_url() -> str:
    return address_of(st.context.url or LOCAL_APP, list(SCREENS))[0]


def path_of(action: Action) -> str:
    """Where an action that leads to another screen takes the browser."""
    screen = SCREENS[action.route or ""]
    query = state.query_to(screen, action.changes, visit=action.visit)
    return f"{screen.route}?{query_and_fragment(query)}"


def linker(changes: Mapping[str, str]) -> Callable[..., str]:
    """Makes links that carry the scenario, and open any tab that `changes` names."""
    base, tab, visits = escape(base_url()), changes.get("tab", ""), state.session().visits
    queries: dict[str, str] = {}

    def link(label: str, screen: Screen, *, current: bool = False) -> str:
        # All screens share one query, but for those on which a scenario or a question waits.
        key = screen.name if screen.name in visits.trail or state.first_question(screen) else ""
        if key not in queries:
            queries[key] = escape(query_and_fragment(state.query_to(screen, changes)))
        path = f"{screen.route}?{queries[key]}"
        return (
            f'<a href="{base}/{path}" data-path="{path}" data-screen="{screen.name}" '
            f'data-tab="{tab}" aria-current="{str(current).lower()}">{escape(label)}</a>'
        )

    return link


def visit_notice() -> None:
    """Says that the scenario in view is not the user's own, and where that one is."""
    if not (trail := state.session().visits.trail):
        return
    origin = SCREENS[trail[-1]]
    text = (
        f"Opened from {origin.title}, where your own scenario waits as you left it. "
        "Only files, fits, the baseline and the study go back with you."
    )
    with st.container(horizontal=True, vertical_alignment="center", key="visit"):
        st.caption(text)
        st.button(
            f"Back to {origin.title}", on_click=state.act, args=(Action("", {}, origin.name),)
        )
        st.button("Keep this one", on_click=lambda: state.replace(Opened(state.scenario(), [])))


def bar(shown: Screen) -> None:
    """The groups, each leading to its first screen, and then the screens of this one."""
    link, groups = linker({}), dict[str, list[Screen]]()
    for screen in SCREENS.values():
        groups.setdefault(screen.group, []).append(screen)
    upper = (link(name, of[0], current=name == shown.group) for name, of in groups.items())
    lower = (link(s.title, s, current=s is shown) for s in groups[shown.group])
    asked = (link(s.question, s, current=s is shown) for s in SCREENS.values())
    st.html(
        f'<div class="mj-navigation"><nav aria-label="Groups">{"".join(upper)}</nav>'
        f'<nav aria-label="Screens">{"".join(lower)}</nav>'
        f"<details><summary>Which screen?</summary><div>{''.join(asked)}</div></details></div>"
    )
