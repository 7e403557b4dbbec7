"""The two axes of the sweep."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from majestic.core.messages import Message
from majestic.core.settings import Choice, Text, declare, settings_of
from majestic.kit.settings import SharedSettings
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import INPUTS
from majestic.server.setup import Setup

_AXES = {
    name: settings_of(Setup)[name].label
    for name in (*INPUTS, "allow_split", "memory_gib", *HARDWARE)
}


def _axis_values(axis: str) -> Any:
    help = "A list (8,12,16) or a range (4:32:4, 1:4096:x2). Empty: around the current value"
    return declare("", Text(f"Values {axis}", help))


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    sweep_x: str = declare("sram_mib", Choice("Across", "What the heatmap's columns vary", _AXES))
    sweep_y: str = declare("bandwidth_gbps", Choice("Up", "What its rows vary", _AXES))
    sweep_x_values: str = _axis_values("across")
    sweep_y_values: str = _axis_values("up")

    def changed(self, **changes: Any) -> Self:
        """A sweep's values are in the units of its axis, so a new axis starts without them."""
        made = super().changed(**changes)
        stale = {
            f"{axis}_values": ""
            for axis in ("sweep_x", "sweep_y")
            if getattr(made, axis) != getattr(self, axis) and f"{axis}_values" not in changes
        }
        return made.changed(**stale) if stale else made

    def with_valid(self, values: Mapping[str, object]) -> tuple[Self, list[Message]]:
        """An axis is set before its values, in whatever order a link or file has them."""
        names = sorted(values, key=lambda name: name not in ("sweep_x", "sweep_y"))
        return super().with_valid({name: values[name] for name in names})
