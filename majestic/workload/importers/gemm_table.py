"""Tables of GEMMs, ours and SCALE-Sim's. Columns go by name, so M, N, K and m, k, n both work."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

from majestic.core.checks import MAX_DIMENSION, InputError
from majestic.core.files import to_csv
from majestic.core.tables import TIME_UNITS_NS, Row, Table
from majestic.workload.gemm import Gemm, Layers
from majestic.workload.importers._rows import Sheet

TEMPLATE = (
    Gemm("qkv", 512, 4096, 6144, repeat=32),
    Gemm("attention scores", 2048, 128, 512, count=8, repeat=32),
    Gemm("lm head", 1, 4096, 128256, type_b="FP8"),
)
"""A table to start from, which uses every kind of column."""

_DIMENSIONS = ("m", "k", "n")
_NAME_HEADERS = ("name", "layer_name", "layer", "gemm", "op", "l")
_BEHAVIOUR = ("op_kind", "unmasked_share", "b_matrices", "b_new_share", "routed_rows")
_RARE_COLUMNS = ("b_holds", "measured_ns", *_BEHAVIOUR)
_UNIT = f"(?:{'|'.join(TIME_UNITS_NS)})"


def is_header(names: Sequence[str]) -> bool:
    """Two of m, k and n are enough, so that the error can name the missing one."""
    return sum(dimension in names for dimension in _DIMENSIONS) >= 2


def layers(table: Table, *, other_columns_matter: bool = True) -> Layers:
    sheet, sizes = Sheet(table), [_required(table, dimension) for dimension in _DIMENSIONS]
    sheet.used.update(sizes)
    b_holds = sheet.claim("b_holds")
    behaviour = {name: at for name in _BEHAVIOUR if (at := sheet.claim(name)) is not None}
    total = sheet.claim(f"measured_{_UNIT}|kernel_time_{_UNIT}_sum")
    each = sheet.claim(f"us|kernel_time_{_UNIT}_mean") if total is None else None
    name_column = next((table.column(n) for n in _NAME_HEADERS if n in table.headers), None)
    if name_column is None and 0 not in sheet.used and not table.rows[0].text(0).isdecimal():
        name_column = 0
    sheet.name_by(name_column)
    if other_columns_matter:
        sheet.repeat_by_layers(sizes)
        sheet.note_unused()
    if sheet.columns["batch"] is not None:
        sheet.note("The batch column multiplies m")

    gemms = []
    # SCALE-Sim's lists have section titles. In our own table a lone name is an unfinished row.
    rows = sheet.layer_rows(sizes, titles="name" not in table.headers)
    for position, (row, (m, k, n)) in enumerate(rows, start=1):
        count, repeat, batch = (sheet.factor(row, name) for name in ("count", "repeat", "batch"))
        measured_ns = _time_ns(sheet, row, total) or _time_ns(sheet, row, each) * repeat or None
        given = {f: _behaviour(sheet, row, f, at) for f, at in behaviour.items() if row.text(at)}
        try:
            more = *sheet.types(row), row.text(b_holds) or "weights", measured_ns
            name = sheet.name(row, position)
            gemms.append(Gemm(name, m * batch, k, n, count, repeat, *more, **given))
        except InputError as error:
            raise row.error(error) from None
    return Layers(tuple(gemms), sheet.notes)


def _behaviour(sheet: Sheet, row: Row, field: str, column: int) -> Any:
    if field == "op_kind":
        return row.text(column)
    number = sheet.table.whole if field == "routed_rows" else sheet.table.positive
    return number(row, column, 0, 1 if field.endswith("_share") else MAX_DIMENSION**2)


def _time_ns(sheet: Sheet, row: Row, column: int | None) -> float:
    """0 where the row has none."""
    if column is None or not row.has_time(column):
        return 0.0
    unit = next(word for word in sheet.table.headers[column].split("_") if word in TIME_UNITS_NS)
    return sheet.table.positive(row, column, 0, 1e18) * TIME_UNITS_NS[unit]


def _required(table: Table, name: str) -> int:
    if (column := table.column(name)) is None:
        raise InputError(
            f"The table has no column {name}; its header is {', '.join(table.headers)}"
        )
    return column


def table_frame(gemms: Sequence[Gemm]) -> pd.DataFrame:
    """The GEMMs as a table to edit."""
    columns = {f: [getattr(gemm, f.name) for gemm in gemms] for f in fields(Gemm)}
    return pd.DataFrame(
        {
            f.name: values
            for f, values in columns.items()
            if f.name not in _RARE_COLUMNS or set(values) != {f.default}
        }
    )


def table_text(gemms: Sequence[Gemm]) -> str:
    """CSV that `read` turns back into the same GEMMs."""
    return to_csv(table_frame(gemms))
