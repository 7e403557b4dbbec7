"""What a scenario keeps of a fit: its figures, error band and range, but never the timings."""

import json
import math
import zlib
from collections.abc import Iterable, Mapping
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
from majestic.server.rates import STAND_IN, RateTable, columns_of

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
    """Those of the machine's settings that are not at their defaults.

    Its rates are only the columns that were fitted, and never a copy of the user's table.
    """
    held_rates: str = ""
    """Where a table was held fixed, and so no rates were fitted: that table's checksum."""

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

    def rates_over(self, own: RateTable | None) -> RateTable | None:
        """The fitted rates, completed for other types from the user's table or the stand-in."""
        if (fitted := dict(self.values).get("rates")) is None:
            return own
        columns: dict[str, Any] = {t.lower(): getattr(fitted, t.lower()) for t in fitted.types}
        table = replace(own or STAND_IN, **columns)
        name = f"fitted to {self.timings:,} of your timings"
        if others := [dtype for dtype in table.types if dtype not in self.covers]:
            name += f", but not {'/'.join(others)}"
        return replace(table, name=name)

    def dumped(self, settings: Mapping[str, Setting]) -> dict[str, Any]:
        values = [(name, settings[name].to_json(value)) for name, value in self.values]
        return {"summary": str(self), **vars(self), "values": values}


def only_columns(table: RateTable, types: Iterable[str]) -> RateTable:
    """The rates of these types, as a fit keeps them."""
    columns: dict[str, Any] = {dtype.lower(): getattr(table, dtype.lower()) for dtype in types}
    return RateTable("fitted", **columns)


def checksum(table: RateTable) -> str:
    return f"{zlib.crc32(json.dumps(columns_of(table)).encode()):08x}"


def loaded(raw: object, settings: Mapping[str, Setting]) -> FitRecord:
    try:
        record = TypeAdapter(FitRecord).validate_python(raw)
    except ValidationError as error:
        raise explain(error) from None

    given = {option("values", name, MACHINE): value for name, value in record.values}
    return replace(
        record,
        band=(min(record.band), max(record.band)),
        settled=tuple(option("settled", name, FITTED) for name in record.settled),
        covers=tuple(option("covers", name, (*TYPES, SPLIT)) for name in record.covers),
        ranges=tuple((option("ranges", name, tuple(SIZES)), a, b) for name, a, b in record.ranges),
        values=tuple((name, settings[name].parse(name, value)) for name, value in given.items()),
    )
