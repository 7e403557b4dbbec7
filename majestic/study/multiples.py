"""A figure given as a multiple of today's, so that an option follows a fit or a what-if."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from majestic.core.settings import Number
from majestic.server.assumptions import figure_of as figure_of
from majestic.server.assumptions import scaled_figure
from majestic.server.hardware import HARDWARE

SCALABLE = (*HARDWARE, "memory_gbps", "memory_gib", "aius")
FACTOR = Number("Multiple", "Of today's figure", low=0.001, high=1000, integral=False)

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


def worked_out(changes: Mapping[str, Any], today: Mapping[str, Any]) -> dict[str, Any]:
    """The changes with each multiple replaced by the figure that it gives, within its limits."""
    return {
        name: scaled_figure(name, today, x.factor) if isinstance(x, Multiple) else x
        for name, x in changes.items()
    }
