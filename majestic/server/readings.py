"""Other values of the inputs that the vendor leaves open, for studies and sensitivity to try."""

from collections.abc import Mapping
from typing import Any

from majestic.core.settings import Choice, Flag
from majestic.core.units import duration
from majestic.server.hardware import HARDWARE_SETTINGS, OPEN_SCOPES
from majestic.server.inputs import INPUT_SETTINGS, SERVER_INPUTS


def alternatives(inputs: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """(name, value) for each other plausible value of every server-wide flag or choice."""
    found: list[tuple[str, Any]] = []
    for name in SERVER_INPUTS:
        setting = INPUT_SETTINGS[name]
        if isinstance(setting, Choice | Flag):
            options: Any = setting.options if isinstance(setting, Choice) else (False, True)
            options = OPEN_SCOPES if name == "bandwidth_scope" else options
            found += [(name, option) for option in options if option != inputs[name]]
    return found


def worded(name: str, value: Any) -> str:
    """A setting and its value as a phrase that can follow "with", such as "no overlap"."""
    setting = {**INPUT_SETTINGS, **HARDWARE_SETTINGS}[name]
    label = "split-K" if name == "allow_split" else setting.label.lower()
    if isinstance(value, bool):
        return label if value else f"no {label}"
    if setting.unit == "ns":
        return f"a {label} of {duration(value)}"
    if name == "edge":
        return {"clip": "edge tiles clipped", "pad": "edge tiles padded"}[value]
    return f"{label} {setting.display(value)}"
