"""The one reader of measured GEMM times, from a file or a DataFrame."""

import math
import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pandas as pd

from majestic.core.checks import InputError, refusal, shown
from majestic.core.dtypes import TYPES, is_fp32, named
from majestic.core.files import Source
from majestic.core.kernel_logs import Log
from majestic.core.table_files import Wanted, open_table
from majestic.core.tables import TIME_UNITS_NS, FileTable, Row
from majestic.core.units import counted

SIDES = ("m", "k", "n")
OPERANDS = ("type_a", "type_b")

_EXPECTED = "the columns m, k, n and a time that names its unit, such as time_us or latency (ms)"
_TIME_RANGE_NS = (1e-3, 1e13)
# Only these may stand beside the unit, so that neither "GB/s" nor "std (µs)" passes for a time.
_TIME_WORDS = (
    "time|t|latency|duration|runtime|elapsed|measured|kernel|gemm|gpu|cuda|total|in|clock"
    "|wall|exec|execution|run|device|hw|num"
    "|median|p50|mean|avg|average|min|best"
)
_TIME_HEADER = re.compile(
    rf"(?:(?:{_TIME_WORDS})_?){{0,6}}({'|'.join(TIME_UNITS_NS)}|cycles)(?:_(?:{_TIME_WORDS}))*"
)
_OTHER_NAMES = {
    "count": ("b", "batch", "batch_count", "batch_size"),
    "dtype": ("data_type", "datatype", "precision", "type", "gemm_dtype"),
    "type_a": ("a_type", "dtype_a", "a_dtype"),
    "type_b": ("b_type", "dtype_b", "b_dtype"),
    "device": ("gpu", "chip", "device_name", "gpu_name"),
    "aius": ("aiu", "avail_aius", "num_aius", "n_aius", "aiu_count"),
    "tile_m": ("m_tile", "block_m"),
    "tile_n": ("n_tile", "block_n"),
    "tile_k": ("k_tile", "block_k", "k_chunk", "chunk_k"),
    "split_k": ("k_split", "k_splits"),
}
_TEXT_COLUMNS = ("dtype", *OPERANDS, "device")
_TEXT = [word for name in _TEXT_COLUMNS for word in (name, *_OTHER_NAMES[name])]


class Timings(NamedTuple):
    rows: pd.DataFrame
    """Indexed by the row's number in the file: m, k, n and the time; and count, type_a, type_b and
    the optional columns, each only where the table fills it."""
    device: str
    """The device that the table names; empty if it names none."""
    notes: tuple[str, ...]
    """What was left out, in sentences that the user must be shown."""


def read_timings(
    source: Source | pd.DataFrame,
    optional: Collection[str] = (),
    *,
    types: Collection[str] = TYPES,
    clock_ghz: float | None = None,
    unit: str = "ns",
) -> Timings:
    """Times come back in the column `time_{unit}`; those in cycles need `clock_ghz`.

    `optional` names further columns of whole numbers, which are NaN where blank or "all". Rows
    with no time, or of a type outside `types`, are left out with a note.
    """
    if isinstance(source, pd.DataFrame):
        source = source.to_csv(index=False).encode("utf-8", "replace")
    if not isinstance(source, str | bytes | os.PathLike):
        raise refusal("measurements", f"a file or a DataFrame with {_EXPECTED}", source)
    table = open_table(source, Wanted(_is_header, _EXPECTED, _TEXT, or_log=True))
    table.require_aligned()
    time, unit_ns = _time_column(table, clock_ghz)
    columns = {
        name: column
        for name in (*SIDES, "count", *_TEXT_COLUMNS, *optional)
        if (column := _column(table, name)) is not None
    }
    if isinstance(table, Log):
        notes = [f"{note}." for note in table.notes] + [f"Left out {x}." for x in table.uncounted]
    else:
        notes = _unused(table, {time, *columns.values()})
    if hidden := len(table.hidden_rows):
        notes.append(f"The workbook hides {counted(hidden, 'row')}. Hidden rows are used too.")
    if "cycles" in table.headers[time]:
        notes.append(f"Cycles are taken at a clock of {clock_ghz:g} GHz.")
    device = table.device if isinstance(table, Log) else _one_device(table, columns.get("device"))
    rows = [row for row in table.rows if row.has_time(time)]
    if not rows:
        raise InputError(f"No row has a time yet: fill in the column {table.headers[time]}")
    if blank := len(table.rows) - len(rows):
        notes.append(f"Left out {counted(blank, 'row')} with no time.")
    filled = {name: c for name, c in columns.items() if any(row.text(c) for row in rows)}
    rows, typed = _typed(rows, filled, types, notes)

    low, high = (ns / unit_ns for ns in _TIME_RANGE_NS)
    scale = unit_ns / TIME_UNITS_NS[unit]
    data: dict[str, Sequence[object]] = {
        side: [table.whole(row, columns[side]) for row in rows] for side in SIDES
    }
    data[f"time_{unit}"] = [table.positive(row, time, low, high) * scale for row in rows]
    if "count" in filled:
        data["count"] = [table.optional(row, filled["count"]) for row in rows]
    for name in optional:
        if name in filled:
            data[name] = [_whole_or_nan(table, row, filled[name]) for row in rows]
    frame = pd.DataFrame(data | typed, index=[row.line for row in rows])
    return Timings(frame, device, tuple(notes))


def _is_header(headers: Sequence[str]) -> bool:
    return set(SIDES) <= set(headers) and any(map(_TIME_HEADER.fullmatch, headers))


def _time_column(table: FileTable, clock_ghz: float | None) -> tuple[int, float]:
    """Its position, and the nanoseconds in its unit. A median is preferred, then a mean."""
    found = [match for name in table.headers if (match := _TIME_HEADER.fullmatch(name))]
    for statistic in ("median|p50", "mean|avg|average"):
        if preferred := [match for match in found if re.search(statistic, match.string)]:
            found = preferred
    if len(found) > 1:
        names = ", ".join(match.string for match in found)
        raise InputError(f"The header has a time more than once: {names}. Keep the measured one")
    header, unit = found[0].string, found[0][1]
    column = table.headers.index(header)
    if unit != "cycles":
        return column, TIME_UNITS_NS[unit]
    if clock_ghz is None:
        raise InputError(f"{header}: this chip's clock is not known. Give the times in µs")
    return column, 1 / clock_ghz


def _column(table: FileTable, name: str) -> int | None:
    """Found by its name or a synonym. Words may run together, as in `tileM`."""
    for spelling in (name, *_OTHER_NAMES.get(name, ())):
        for header in (spelling, spelling.replace("_", "")):
            if header in table.headers:
                return table.column(header)
    return None


def _unused(table: FileTable, used: set[int]) -> list[str]:
    names = [name for column, name in enumerate(table.headers) if name and column not in used]
    listed = ", ".join(map(shown, names[:8])) + (", …" if len(names) > 8 else "")
    return [f"Columns not used: {listed}. Each time is taken as one launch."] if names else []


def _one_device(table: FileTable, column: int | None) -> str:
    """A fit to the times of several machines would describe none of them."""
    if column is None:
        return ""
    device = ""
    for row in table.rows:
        name = row.text(column)
        device = device or name
        if name and name.casefold() != device.casefold():
            raise row.error(
                f"{table.headers[column]} is {shown(name)}, but earlier rows are of "
                f"{shown(device)}. Give each chip a table of its own"
            )
    return device


def _typed(
    rows: list[Row], filled: dict[str, int], types: Collection[str], notes: list[str]
) -> tuple[list[Row], dict[str, Sequence[object]]]:
    """The rows of known types, and each operand's types. A `dtype` column gives both operands'."""
    operands = [name for name in OPERANDS if name in filled or "dtype" in filled]
    kept: dict[Row, list[str | None]] = {}
    unknown: Counter[str] = Counter()
    for row in rows:
        cells = [row.text(filled.get(name)) or row.text(filled.get("dtype")) for name in operands]
        if not all(cells):
            raise row.error("it has no type, though other rows have. Fill it in")
        names = ["FP32" if is_fp32(cell) else named(cell) for cell in cells]
        if odd := [cell for cell, name in zip(cells, names, strict=True) if name not in types]:
            unknown[odd[0]] += 1
        else:
            kept[row] = names
    known = ", ".join(types)
    if not kept:
        raise rows[0].error(refusal("dtype", f"one of {known}", next(iter(unknown))))
    if unknown:
        listed = ", ".join(shown(cell) for cell, _ in unknown.most_common(5))
        left_out = counted(unknown.total(), "row")
        notes.append(f"Left out {left_out} of type {listed}: the types fitted are {known}.")
    return list(kept), {name: [row[i] for row in kept.values()] for i, name in enumerate(operands)}


def _whole_or_nan(table: FileTable, row: Row, column: int) -> float:
    is_blank = row.text(column).lower() in ("", "all", "none")
    return math.nan if is_blank else table.whole(row, column)
