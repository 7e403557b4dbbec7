"""What a scenario keeps of a fit: its figures, error band and range, but never the timings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from majestic.core.checks import option
from majestic.core.dtypes import TYPES
from majestic.core.files import explain
from majestic.core.settings import Setting
from majestic.core.units import at_least, at_most, sig
from majestic.server.design import Design
from majestic.server.fit import FITTED
from majestic.server.hardware import HARDWARE

_NO_EFFECT_ON_TIME = ("sram_mib", "tiles_per_mind", "tile_step")
MACHINE = tuple(
    name for name in dict.fromkeys([*FITTED, *HARDWARE]) if name not in _NO_EFFECT_ON_TIME
)
"""The settings that say which machine was measured."""
SIZES = {"m": "M", "k": "K", "n": "N", "depth": "K chunk", "tasks": "tasks"}
"""The sizes whose measured range is kept, each with its name in a sentence."""
SPLIT = "split-K"

_FAR = 2
_Positive = Annotated[float, Field(ge=1e-40, le=1e40)]


@dataclass(frozen=True)
class FitRecord:
    timings: Annotated[int, Field(ge=1, le=10**9)]
    band: tuple[_Positive, _Positive]
    describes: bool
    settled: tuple[str, ...]
    """The inputs that the timings decided."""
    covers: tuple[str, ...]
    """The compute types that were measured, and split-K if it was."""
    ranges: tuple[tuple[str, _Positive, _Positive], ...]
    values: tuple[tuple[str, Any], ...] = ()
    """Those of the machine's settings that are not at their defaults."""
    replaced: tuple[tuple[str, Any], ...] = ()
    """The fitted inputs that the user had set before, to go back to when the fit is removed."""

    def __str__(self) -> str:
        low, high = self.band
        error = max(1 - low, high - 1)
        within = f"±{math.ceil(round(100 * error, 6))}%"
        if error > 0.5:
            within = f"{sig(at_most(low))}× to {sig(at_least(high))}×"
        return f"fitted to {self.timings:,} of your timings, within {within}"

    def unmeasured(self, design: Design) -> list[str]:
        """A phrase for each type or size in `design` that is far from all that was measured."""
        asked = [TYPES[position] for position in np.unique(design.compute_type)]
        if np.any(design.slices > 1):
            asked.append(SPLIT)
        found = [f"{name} (never measured)" for name in asked if name not in self.covers]
        for name, low, high in self.ranges:
            sizes = getattr(design, name)
            if np.max(sizes) > _FAR * high or np.min(sizes) < low / _FAR:
                size = np.max(sizes) if np.max(sizes) > _FAR * high else np.min(sizes)
                found.append(f"{SIZES[name]} {size:,.0f} (measured {low:,.0f} to {high:,.0f})")
        return found

    def without(self, table: object) -> "FitRecord | None":
        """The record with that rate table taken out; None if the fit itself uses the table."""
        if table in dict(self.values).values():
            return None
        return replace(self, replaced=tuple(pair for pair in self.replaced if pair[1] != table))

    def dumped(self, settings: Mapping[str, Setting]) -> dict[str, Any]:
        content = {"summary": str(self), **vars(self)}
        for field in ("values", "replaced"):
            content[field] = [(name, settings[name].to_json(v)) for name, v in content[field]]
        return content


def loaded(raw: object, settings: Mapping[str, Setting]) -> FitRecord:
    try:
        record = TypeAdapter(FitRecord).validate_python(raw)
    except ValidationError as error:
        raise explain(error) from None

    def parsed(field: str, names: tuple[str, ...]) -> tuple[tuple[str, Any], ...]:
        given = {option(field, name, names): value for name, value in getattr(record, field)}
        return tuple((name, settings[name].parse(name, value)) for name, value in given.items())

    return replace(
        record,
        band=(min(record.band), max(record.band)),
        settled=tuple(option("settled", name, FITTED) for name in record.settled),
        covers=tuple(option("covers", name, (*TYPES, SPLIT)) for name in record.covers),
        ranges=tuple((option("ranges", name, tuple(SIZES)), a, b) for name, a, b in record.ranges),
        values=parsed("values", MACHINE),
        replaced=parsed("replaced", FITTED),
    )
