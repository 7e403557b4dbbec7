"""Tables of GEMMs, ours and SCALE-Sim's. Columns go by name, so M, N, K and m, k, n both work."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

from majestic.core.checks import MAX_DIMENSION, InputError
from majestic.core.files import to_csv
from majestic.core.tables import TIME_UNITS_NS, FileTable, Row
from majestic.workload.gemm import Gemm, Layers
from majestic.workload.importers._rows import Sheet

TEMPLATE = (
    Gemm("qkv", m=512, k=4096, n=6144, repeat=32),
    Gemm("attention scores", m=2048, k=128, n=512, count=8, repeat=32),
    Gemm("lm head", m=1, k=4096, n=128256, type_b="FP8"),
)
"""A table to start from, which uses every kind of column."""

_DIMENSIONS = ("m", "k", "n")
_NAME_HEADERS = ("name", "layer_name", "layer", "gemm", "op", "l")
_BEHAVIOUR = ("b_holds", "op_kind", "unmasked_share", "b_matrices", "b_new_share", "routed_rows")
_UNIT = f"(?:{'|'.join(TIME_UNITS_NS)})"


def is_header(names: Sequence[str]) -> bool:
    """Two of m, k and n are enough, so that the error can name the missing one."""
    return sum(dimension in names for dimension in _DIMENSIONS) >= 2


def layers(table: FileTable, *, other_columns_matter: bool = True) -> Layers:
    sheet = Sheet(table)
    sizes = [_required(table, dimension) for dimension in _DIMENSIONS]
    sheet.used.update(sizes)
    behaviour = {name: at for name in _BEHAVIOUR if (at := sheet.claim(name)) is not None}
    total = sheet.claim(f"measured_{_UNIT}|kernel_time_{_UNIT}_sum")
    each = sheet.claim(f"us|kernel_time_{_UNIT}_mean") if total is None else None
    name_column = next((table.column(n) for n in _NAME_HEADERS if n in table.headers), None)
    if name_column is None and 0 not in sheet.used and not table.rows[0].text(0).isdecimal():
        name_column = 0
    table = sheet.name_by(name_column)
    if other_columns_matter:
        sheet.repeat_by_layers(sizes)
        sheet.note_unused()
    if sheet.columns["batch"] is not None:
        sheet.note("The batch column multiplies m")

    # SCALE-Sim's lists have section titles. In our own table a lone name is an unfinished row.
    for row, (m, k, n) in sheet.layer_rows(sizes, titles="name" not in table.headers):
        repeat = sheet.factor(row, "repeat")
        measured_ns = _time_ns(table, row, total) or _time_ns(table, row, each) * repeat
        given = {f: _behaviour(table, row, f, at) for f, at in behaviour.items() if row.text(at)}
        sheet.add(row, m, k, n, measured_ns=measured_ns or None, **given)
    return sheet.layers()


def _behaviour(table: FileTable, row: Row, field: str, column: int) -> Any:
    if field in ("b_holds", "op_kind"):
        return row.text(column)
    if field == "routed_rows":
        return table.whole(row, column, low=0, high=MAX_DIMENSION**2)
    high = 1 if field.endswith("_share") else MAX_DIMENSION**2
    return table.positive(row, column, low=0, high=high)


def _time_ns(table: FileTable, row: Row, column: int | None) -> float:
    """0 where the row has none."""
    if column is None:
        return 0.0
    unit = next(word for word in table.headers[column].split("_") if word in TIME_UNITS_NS)
    return table.time(row, column, high=1e18) * TIME_UNITS_NS[unit]


def _required(table: FileTable, name: str) -> int:
    if (column := table.column(name)) is None:
        raise InputError(
            f"The table has no column {name}; its header is {', '.join(table.headers)}"
        )
    return column


def table_frame(gemms: Sequence[Gemm]) -> pd.DataFrame:
    """The GEMMs as a table to edit."""
    columns = {f.name: [getattr(gemm, f.name) for gemm in gemms] for f in fields(Gemm)}
    rare = (f for f in fields(Gemm) if f.name in ("measured_ns", *_BEHAVIOUR))
    unused = [f.name for f in rare if set(columns[f.name]) == {f.default}]
    return pd.DataFrame(columns).drop(columns=unused)


def table_text(gemms: Sequence[Gemm]) -> str:
    """CSV that `read` turns back into the same GEMMs."""
    return to_csv(table_frame(gemms))
