"""What a scenario keeps of a fit: its figures, error band and range, but never the timings."""

import json
import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from majestic.core.checks import Floats, Values, option
from majestic.core.dtypes import TYPES
from majestic.core.files import explain
from majestic.core.settings import Setting
from majestic.core.units import at_least, at_most, sig
from majestic.server.design import Design
from majestic.server.fit import FITTED
from majestic.server.fit.drift import QUANTITIES, Band, Drift, Positive, amounts_of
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


@dataclass(frozen=True)
class FitRecord:
    timings: Annotated[int, Field(ge=1, le=10**9)]
    band: Band
    """For any GEMM like those measured, and so at both ends of each drift."""
    describes: bool
    settled: tuple[str, ...]
    """The inputs that the timings decided."""
    covers: tuple[str, ...]
    """The compute types that were measured, and split-K if it was."""
    ranges: tuple[tuple[str, Positive, Positive], ...]
    values: tuple[tuple[str, Any], ...] = ()
    """Those of the machine's settings that are not at their defaults.

    Its rates are only the columns that were fitted, and never a copy of the user's table.
    """
    held_rates: str = ""
    """Where a table was held fixed, and so no rates were fitted: that table's checksum."""
    drifts: Annotated[tuple[Drift, ...], Field(max_length=len(QUANTITIES))] = ()

    def __str__(self) -> str:
        if not self.drifts:
            return self.accuracy
        quantities = " and ".join(drift.words for drift in self.drifts)
        return f"subject to a drift with {quantities}, and {self.accuracy}"

    @property
    def accuracy(self) -> str:
        return f"fitted to {self.timings:,} of your timings, within {self._within()}"

    def _within(self) -> str:
        low, high = self.band
        if max(1 - low, high - 1) > 0.5:
            return f"{sig(at_most(low))}× to {sig(at_least(high))}×"
        under, over = (math.ceil(round(100 * error, 6)) for error in (1 - low, high - 1))
        return f"−{under}% to +{over}%" if self.drifts else f"±{max(under, over)}%"

    def band_of_each(self, design: Design) -> tuple[Floats, Floats]:
        """The low and the high ratio for each GEMM, by where it lies along the drifts."""
        bands = [drift.band_at(amounts_of(drift.quantity, design)) for drift in self.drifts]
        lows, highs = zip(*(bands or [self.band]), strict=True)
        ones = np.ones(design.shape)
        return ones * np.min(lows, axis=0), ones * np.max(highs, axis=0)

    def band_around(self, total_ns: float, design: Design, repeats: Values = 1) -> Band:
        """For the time of these GEMMs, each run `repeats` times. Any other time gets `band`."""
        times_ns = np.broadcast_to(design.total_ns * repeats, design.shape)
        if not self.drifts or not np.isclose(times_ns.sum(), total_ns):
            return self.band
        low, high = (np.average(end, weights=times_ns) for end in self.band_of_each(design))
        return float(low), float(high)

    def unmeasured(self, design: Design) -> list[str]:
        """A phrase for each type or size in `design` that is far from all that was measured."""
        asked = [TYPES[position] for position in np.unique(design.compute_type)]
        if np.any(design.slices > 1):
            asked.append(SPLIT)
        found = [f"{name} (never measured)" for name in asked if name not in self.covers]
        for name, low, high in self.ranges:
            if size := _far_outside(getattr(design, name), low, high):
                found.append(f"{SIZES[name]} {size:,.0f} (measured {low:,.0f} to {high:,.0f})")
        for drift in self.drifts:
            amount = _far_outside(amounts_of(drift.quantity, design), *drift.measured)
            if amount and drift.quantity not in SIZES:
                asked_for, low_text, high_text = map(drift.text, (amount, *drift.measured))
                found.append(f"{drift.words} {asked_for} (measured {low_text} to {high_text})")
        return found

    def rates_over(self, own: RateTable | None) -> RateTable | None:
        """The fitted rates, completed for other types from the user's table or the stand-in."""
        if (fitted := dict(self.values).get("rates")) is None:
            return own
        columns: dict[str, Any] = {t.lower(): getattr(fitted, t.lower()) for t in fitted.types}
        return self.labelled(replace(own or STAND_IN, **columns))

    def labelled(self, table: RateTable) -> RateTable:
        """A table that has the fitted rates, under a name that says which those are."""
        name = f"fitted to {self.timings:,} of your timings"
        if others := [dtype for dtype in table.types if dtype not in self.covers]:
            name += f", but not {'/'.join(others)}"
        return replace(table, name=name)

    def dumped(self, settings: Mapping[str, Setting]) -> dict[str, Any]:
        values = [(name, settings[name].to_json(value)) for name, value in self.values]
        drifts = [vars(drift) for drift in self.drifts]
        return {"summary": str(self), **vars(self), "values": values, "drifts": drifts}


def _far_outside(amounts: Floats, low: float, high: float) -> float | None:
    if np.max(amounts) > _FAR * high:
        return float(np.max(amounts))
    if np.min(amounts) < low / _FAR:
        return float(np.min(amounts))
    return None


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
        drifts=tuple(drift.checked() for drift in record.drifts),
        values=tuple((name, settings[name].parse(name, value)) for name, value in given.items()),
    )
