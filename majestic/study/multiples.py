"""A figure given as a multiple of today's, so that an option follows a fit or a what-if."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from majestic.core.settings import Limit, Number, limits_of
from majestic.server.hardware import HARDWARE, HARDWARE_SETTINGS
from majestic.server.inputs import INPUT_SETTINGS

SCALABLE = (*HARDWARE, "memory_gbps", "aius")
FACTOR = Number("Multiple", "Of today's figure", 0.001, 1000, integral=False)

_FIGURES = {name: limits_of({**INPUT_SETTINGS, **HARDWARE_SETTINGS}[name]) for name in SCALABLE}
_TIMES = re.compile(r"([\d.,e+-]+)\s*[x×]|[x×]\s*([\d.,]+)", re.IGNORECASE)
_PERCENT_MORE = re.compile(r"([+-]\d+(?:\.\d+)?)\s*%")


@dataclass(frozen=True)
class Multiple:
    factor: float

    def __str__(self) -> str:
        return f"{self.factor!r}".removesuffix(".0") + "x"


def multiple_in(name: str, raw: object, label: str = "") -> Multiple | None:
    """From "2x", "0.5×" or "+50%"; None for any other value. A refusal uses `label`, if given."""
    if name not in SCALABLE:
        return None
    text, field = str(raw).strip().replace("−", "-"), f"The multiple of {label or name}"
    if times := _TIMES.fullmatch(text):
        return Multiple(FACTOR.parse(field, times[1] or times[2]))
    if more := _PERCENT_MORE.fullmatch(text):
        return Multiple(FACTOR.parse(field, (100 + float(more[1])) / 100))
    return None


def figure_of(name: str, server: Mapping[str, Any]) -> float:
    """The figure as a number, with None resolved to the published figure or to every AIU."""
    setting, value = _FIGURES[name], server[name]
    if isinstance(setting, Limit):
        return setting.in_force(value)
    return float(server["aius_per_server"] if value is None else value)


def multiplied(name: str, server: Mapping[str, Any], factor: float) -> float:
    """A count is rounded, and any other figure loses its last digit, so that 12 × 4/3 is 16."""
    product = figure_of(name, server) * factor
    return math.floor(product + 0.5) if _FIGURES[name].integral else float(f"{product:.14g}")


def multiplied_within_limits(name: str, server: Mapping[str, Any], factor: float) -> float:
    limits, product = _FIGURES[name], multiplied(name, server, factor)
    return product if math.isinf(product) else min(max(product, limits.low), limits.high)


def worked_out(changes: Mapping[str, Any], today: Mapping[str, Any]) -> dict[str, Any]:
    """The changes with each multiple replaced by the figure that it gives, within its limits."""
    return {
        name: multiplied_within_limits(name, today, x.factor) if isinstance(x, Multiple) else x
        for name, x in changes.items()
    }
