"""Our own browser code, in `assets/`: above all a live slider and a chart that redraws in place."""

from functools import cache
from importlib.resources import files
from typing import Any

import streamlit as st
from pydantic_core import to_json

from majestic.kit.content.html import STYLE

_SCRIPTS = (
    "base",
    "address",
    "page",
    "focus",
    "slider",
    "frames",
    "tables",
    "download",
    "player",
    "export",
    "marks",
    "sketch",
    "chart",
)
_COMPONENTS = ("address", "question", "page", "sliders", "download", "chart")
# Streamlit sends a component's code with its data each time, but what is unchanged only once.
_CALL = """export default async (component) =>
  (await (window.majestic ??= Promise.withResolvers()).promise)("{}", component);"""
_REGISTERED: dict[str, Any] = {}


@cache
def _sources() -> dict[str, dict[str, str]]:
    def read(name: str) -> str:
        return (files("majestic.kit.ui") / "assets" / name).read_text("utf-8")

    # `st.html` would parse the sheet, and restyle the whole page, on every rerun.
    assets = {"js": "\n".join(read(f"{x}.js") for x in _SCRIPTS), "css": STYLE + read("app.css")}
    return {"assets": assets} | {name: {"js": _CALL.format(name)} for name in _COMPONENTS}


def install() -> None:
    """Once a run: registrations belong to a runtime, and a process may see several."""
    for name, source in _sources().items():
        # Unisolated, because plotly puts its styles in the document's head.
        _REGISTERED[name] = st.components.v2.component(
            f"majestic_{name}", **source, isolate_styles=False
        )
    mount("assets", key="assets")


def mount(name: str, data: object = None, **arguments: Any) -> Any:
    """`data` goes as bytes, since Streamlit would search a dict for tables and encode it twice."""
    return _REGISTERED[name](data=to_json(data), **arguments)
