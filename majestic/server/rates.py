"""The MACs/cycle table of one MIND: the shipped stand-in, or a user's own."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from majestic._checks import Floats, InputError, number, shown, whole
from majestic._files import Source, read_text
from majestic._provenance import load_data
from majestic._tables import Row, Table, read_table

BYTES_PER_ELEMENT = {"BF16": 2, "FP8": 1}
TYPES = tuple(BYTES_PER_ELEMENT)
MAX_NAME_LENGTH = 60

_RATE_RANGE = (1e-3, 1e9)

Points = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class RateTable:
    """(K, MACs/cycle) pairs for each compute type. One of the two types may have none."""

    name: str
    bf16: Points = ()
    fp8: Points = ()

    def __post_init__(self) -> None:
        name = " ".join(str(self.name).split())[:MAX_NAME_LENGTH].strip()
        object.__setattr__(self, "name", name or "my table")
        for column in ("bf16", "fp8"):
            object.__setattr__(self, column, _checked_points(column, getattr(self, column)))
        if not (self.bf16 or self.fp8):
            raise InputError("A rate table needs at least one bf16 or fp8 rate")

    @classmethod
    def read(cls, source: Source, name: str | None = None) -> Self:
        """From a table with the columns `k` and `bf16`, `fp8` or both: a path, or its bytes."""
        table = read_table(read_text(source), _is_header, "the column k and one of bf16 and fp8")
        table.require_aligned()
        if name is None:
            name = "" if isinstance(source, bytes) else Path(os.fspath(source)).name
        return cls(name, _read_column(table, "bf16"), _read_column(table, "fp8"))

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(dtype for dtype in TYPES if getattr(self, dtype.lower()))

    @property
    def is_stand_in(self) -> bool:
        """True of the shipped figures under any name: a guess does not become a measurement."""
        return all(self._points(dtype) == STAND_IN._points(dtype) for dtype in self.types)

    def to_frame(self) -> pd.DataFrame:
        columns = {"bf16": dict(self.bf16), "fp8": dict(self.fp8)}
        return pd.DataFrame(columns, dtype=float).sort_index().rename_axis("k").reset_index()

    def _points(self, dtype: str) -> Points:
        points: Points = getattr(self, dtype.lower())
        if not points:
            raise InputError(
                f"The rate table {shown(self.name)} has no {dtype.lower()} rates, which this "
                f"GEMM needs. Add that column, or compute in {self.types[0]}"
            )
        return points


def curve(table: RateTable, dtype: str) -> tuple[Floats, Floats]:
    """One type's rows, as (K, MACs/cycle)."""
    k, rates = np.array(table._points(dtype), dtype=np.float64).T
    return k, rates


def rate_at(table: RateTable, dtype: str, k: ArrayLike) -> Floats:
    """Linear between rows; the end value beyond them."""
    return np.asarray(np.interp(np.asarray(k), *curve(table, dtype)))


def _checked_points(column: str, points: object) -> Points:
    pairs = np.array(points, dtype=object)
    if pairs.size == 0 and pairs.ndim == 1:
        return ()
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise InputError(f"{column} must be pairs of K and MACs/cycle; got {shown(points)}")
    ks, rates = whole("k", pairs[:, 0]), number(column, pairs[:, 1], *_RATE_RANGE)
    checked = sorted(set(zip(map(int, ks), rates.tolist(), strict=True)))
    if len(checked) > len(dict(checked)):
        raise InputError(f"{column} has two different rates for one K")
    return tuple(checked)


def _is_header(names: Sequence[str]) -> bool:
    return "k" in names and any(_type_of(name) for name in names)


def _type_of(header: str) -> str | None:
    """`BF16` and `BF16 MACs/cycle` name the same column."""
    bare = header.replace("macs_per_cycle", "").replace("macs_cycle", "").strip("_")
    return bare if bare.upper() in TYPES else None


def _read_column(table: Table, dtype: str) -> Points:
    named = [header for header in table.headers if dtype in header.replace("_", "")]
    usable = [header for header in named if _type_of(header)]
    if len(usable) > 1 or (named and not usable):
        raise InputError(f"The header must name one column {dtype}; it has {', '.join(named)}")
    k_column, column = table.column("k"), table.column(usable[0]) if usable else None
    if k_column is None or column is None:
        return ()
    seen: dict[int, tuple[float, Row]] = {}
    for row in table.rows:
        k = table.whole(row, k_column)
        if row.text(column):
            rate = table.positive(row, column, *_RATE_RANGE)
            earlier, earlier_row = seen.setdefault(k, (rate, row))
            if earlier != rate:
                raise row.error(
                    f"k = {k} has the {dtype} rate {rate:g} here "
                    f"and {earlier:g} in row {earlier_row.line}"
                )
    return tuple((k, rate) for k, (rate, _) in seen.items())


_DATA = load_data("server")["rates"]
STAND_IN = RateTable(
    _DATA["name"],
    bf16=tuple(zip(_DATA["k"], _DATA["bf16"], strict=True)),
    fp8=tuple(zip(_DATA["k"], _DATA["fp8"], strict=True)),
)
STAND_IN_SOURCE: str = _DATA["source"]
