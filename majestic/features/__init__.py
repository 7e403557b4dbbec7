"""A folder for each screen, with its settings, its answer, its charts and its commands.

| File | Gives |
|---|---|
| `view.py` | `SCREEN`, from a scenario to what the screen says |
| `controls.py` | `LAYOUT`, its controls in Streamlit |
| `settings.py`, if it has any | `Settings`, which become part of every scenario |
| `command.py`, if it has any | `COMMANDS`, for the terminal |
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

FEATURES = (
    "single",
    "roofline",
    "batch",
    "sram",
    "tiling",
    "compare",
    "workload",
    "serving",
    "hardware",
    "study",
    "array",
    "link",
)
"""In the order of the navigation."""


def declared(module: str, name: str) -> list[Any]:
    """`name`, from each feature whose `module` has it."""
    paths = (f"{__name__}.{feature}.{module}" for feature in FEATURES)
    modules = [import_module(path) for path in paths if find_spec(path)]
    return [getattr(each, name) for each in modules if hasattr(each, name)]
