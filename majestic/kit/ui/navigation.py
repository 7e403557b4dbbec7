"""Links between screens. Streamlit's own would drop the scenario, or a value just typed."""

from collections.abc import Callable, Mapping
from html import escape
from typing import Any

import streamlit as st

from majestic.kit.catalogue import SCREENS
from majestic.kit.links.fragment import query_and_fragment
from majestic.kit.links.link import LOCAL_APP, address_of, to_query
from majestic.kit.ui import state
from majestic.kit.view import Screen


def base_url() -> str:
    return address_of(st.context.url or LOCAL_APP, list(SCREENS))[0]


def query_text(changes: Mapping[str, Any]) -> str:
    """The scenario with these changes, as a query for another screen. It drops this one's tab."""
    scenario = state.outgoing()
    # Checking a changed scenario is slow, and every run draws links that change only the tab.
    if changes.keys() - {"tab"}:
        scenario = scenario.changed(**changes)
    query = to_query(scenario) | {"tab": changes.get("tab", "")}
    if not query["tab"]:
        del query["tab"]
    return query_and_fragment(query)


def path_of(screen: Screen, changes: Mapping[str, Any]) -> str:
    """An action that brings changes to a screen also makes them the subject."""
    if screen.subject and changes.keys() - {"tab"}:
        changes = {"subject": screen.subject, **changes}
    return f"{screen.route}?{query_text(changes)}"


def linker(changes: Mapping[str, str]) -> Callable[..., str]:
    """Makes links that carry the scenario, and open any tab that `changes` names."""
    base, query, tab = escape(base_url()), escape(query_text(changes)), changes.get("tab", "")

    def link(label: str, screen: Screen, *, current: bool = False) -> str:
        path = f"{screen.route}?{query}"
        return (
            f'<a href="{base}/{path}" data-path="{path}" data-screen="{screen.name}" '
            f'data-tab="{tab}" aria-current="{str(current).lower()}">{escape(label)}</a>'
        )

    return link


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
