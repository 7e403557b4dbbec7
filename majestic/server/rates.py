"""The MACs/cycle table of one MIND: the shipped stand-in, or a user's own."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, make_dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from majestic.core.checks import Floats, InputError, number, shown, whole
from majestic.core.dtypes import TYPES
from majestic.core.files import Source
from majestic.core.lazy import cached_property
from majestic.core.messages import Message, RowNumber
from majestic.core.provenance import load_data
from majestic.core.table_files import Wanted, open_table
from majestic.core.tables import FileTable, Row

MAX_NAME_LENGTH = 60
COLUMNS = tuple(dtype.lower() for dtype in TYPES)

_VENDORS_COLUMNS = ("bf16", "fp8")
_RATE_RANGE = (1e-3, 1e9)

Points = tuple[tuple[int, float], ...]
Positions: TypeAlias = NDArray[np.intp]
"""Choices, each as its index among the options."""

_FurtherColumns: Any = make_dataclass(
    "_FurtherColumns",
    [(c, Points, field(default=(), kw_only=True)) for c in COLUMNS if c not in _VENDORS_COLUMNS],
    frozen=True,
)


@dataclass(frozen=True)
class RateTable(_FurtherColumns):  # type: ignore[misc]
    """(K, MACs/cycle) pairs for each compute type, under its name in lower case. One will do."""

    name: str
    bf16: Points = ()
    fp8: Points = ()

    def __post_init__(self) -> None:
        name = " ".join(str(self.name).split())[:MAX_NAME_LENGTH].strip()
        object.__setattr__(self, "name", name or "my table")
        for column in COLUMNS:
            object.__setattr__(self, column, _checked_points(column, getattr(self, column)))
        if not self.types:
            raise InputError("A rate table needs at least one bf16 or fp8 rate, or another type's")

    @classmethod
    def read(cls, source: Source, name: str | None = None) -> Self:
        """From a table with the column `k` and one for each type: a path, or its bytes."""
        expected = "the column k and a type's, such as bf16 or fp8"
        table = open_table(source, Wanted(_is_header, expected))
        table.require_aligned(short_rows=False)
        if name is None:
            name = "" if isinstance(source, bytes) else Path(os.fspath(source)).name
        columns: dict[str, Any] = {column: _read_column(table, column) for column in COLUMNS}
        return cls(name, **columns)

    @cached_property
    def types(self) -> tuple[str, ...]:
        return tuple(dtype for dtype in TYPES if getattr(self, dtype.lower()))

    @property
    def is_stand_in(self) -> bool:
        """Whether these are the shipped rates. Renaming them must not pass them off as measured."""
        return all(getattr(self, c) in ((), getattr(STAND_IN, c)) for c in COLUMNS)

    def to_frame(self) -> pd.DataFrame:
        columns = {name: dict(points) for name, points in columns_of(self).items()}
        return pd.DataFrame(columns, dtype=float).sort_index().rename_axis("k").reset_index()


def columns_of(table: RateTable) -> dict[str, Points]:
    """The columns bf16 and fp8, and any other that has rates."""
    every = {column: getattr(table, column) for column in COLUMNS}
    return {c: points for c, points in every.items() if points or c in _VENDORS_COLUMNS}


def curve(table: RateTable, dtype: str) -> tuple[Floats, Floats]:
    """One type's rows, as (K, MACs/cycle)."""
    if not (points := getattr(table, dtype.lower())):
        raise InputError(
            f"The rate table {shown(table.name)} has no {dtype.lower()} rates, which this "
            f"GEMM needs. Add that column, or compute in {table.types[0]}"
        )
    return _as_arrays(points)


@lru_cache(maxsize=16)
def _as_arrays(points: Points) -> tuple[Floats, Floats]:
    rows = np.array(points, dtype=np.float64).T.copy()
    rows.flags.writeable = False
    return rows[0], rows[1]


def by_type(
    table: RateTable, compute_type: Positions, look_up: Callable[[Floats, Floats], Any]
) -> Floats:
    """`look_up(K, MACs/cycle)` on the curve of each design point's type."""
    if compute_type.size == 1:
        return np.asarray(look_up(*curve(table, TYPES[compute_type.item()])))
    first, *others = np.flatnonzero(np.bincount(np.ravel(compute_type))).tolist() or [-1]
    found = look_up(*curve(table, TYPES[first] if first >= 0 else table.types[0]))
    for position in others:
        found = np.where(compute_type == position, look_up(*curve(table, TYPES[position])), found)
    return np.asarray(found)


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


def _read_column(table: FileTable, dtype: str) -> Points:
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
                clash = f"k = {k} has the {dtype} rate {rate:g} here and {earlier:g} in row "
                raise row.error(Message(clash, RowNumber(earlier_row.line)))
    return tuple((k, rate) for k, (rate, _) in seen.items())


_DATA = load_data("server")["rates"]
STAND_IN = RateTable(
    _DATA["name"],
    bf16=tuple(zip(_DATA["k"], _DATA["bf16"], strict=True)),
    fp8=tuple(zip(_DATA["k"], _DATA["fp8"], strict=True)),
)
STAND_IN_SOURCE: str = _DATA["source"]
