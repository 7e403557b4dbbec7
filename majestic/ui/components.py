"""The two pieces of our own JavaScript: a slider that reports during a drag, and a chart that
redraws in place."""

from functools import cache
from importlib.resources import files
from typing import Any

import streamlit as st
from streamlit.components.v1 import declare_component


@cache
def asset(name: str) -> str:
    return (files("majestic.ui") / "assets" / name).read_text("utf-8")


def register() -> None:
    """Once a run: registrations belong to a runtime, and a process may see several."""
    for name in ("slider", "chart"):
        # Unisolated, because plotly puts its styles in the document's head.
        _MOUNTS[name] = st.components.v2.component(
            f"majestic_{name}", js=asset(f"{name}.js"), isolate_styles=False
        )
    # Never mounted. Declaring it has any Streamlit server serve the installed plotly.js.
    _MOUNTS["plotly"] = declare_component("plotly", path=str(files("plotly") / "package_data"))


def mount(name: str, **arguments: Any) -> None:
    _MOUNTS[name](**arguments)


def plotly_path() -> str:
    """Relative to the app's base URL."""
    return f"component/{_MOUNTS['plotly'].name}/plotly.min.js"


_MOUNTS: dict[str, Any] = {}
