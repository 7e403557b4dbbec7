"""Our own browser code, in `assets/`: above all a live slider and a chart that redraws in place."""

from functools import cache
from importlib.resources import files
from typing import Any

import streamlit as st
from streamlit.components.v1 import declare_component

from majestic.screens.html import STYLE

_SCRIPTS = {
    "slider": ("slider",),
    "download": ("download",),
    "chart": ("base", "player", "export", "marks", "sketch", "chart"),
    "page": ("base", "page", "frames", "tables"),
}
_REGISTERED: dict[str, Any] = {}


@cache
def _asset(name: str) -> str:
    return (files("majestic.ui") / "assets" / name).read_text("utf-8")


def _script(parts: tuple[str, ...]) -> str:
    return "\n".join(_asset(f"{part}.js") for part in parts)


def install() -> None:
    """Once a run: registrations belong to a runtime, and a process may see several."""
    sources = {name: {"js": _script(parts)} for name, parts in _SCRIPTS.items()}
    # `st.html` would parse the sheet, and restyle the whole page, on every rerun.
    sources["style"] = {"css": STYLE + _asset("app.css")}
    for name, source in sources.items():
        # Unisolated, because plotly puts its styles in the document's head.
        _REGISTERED[name] = st.components.v2.component(
            f"majestic_{name}", **source, isolate_styles=False
        )
    # Never mounted. Declaring it has any Streamlit server serve the installed plotly.js.
    _REGISTERED["plotly"] = declare_component("plotly", path=str(files("plotly") / "package_data"))
    mount("style", key="style")


def mount(name: str, **arguments: Any) -> None:
    _REGISTERED[name](**arguments)


def plotly_path() -> str:
    """Relative to the app's base URL."""
    return f"component/{_REGISTERED['plotly'].name}/plotly.min.js"
