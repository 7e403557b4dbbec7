"""Tables of GEMMs, ours and SCALE-Sim's. Columns go by name, so M, N, K and m, k, n both work."""

from collections.abc import Sequence

import pandas as pd

from majestic._checks import InputError
from majestic._files import to_csv
from majestic._tables import Table
from majestic.workload.gemm import FIELDS, OPERAND_TYPES, Gemm, Layers
from majestic.workload.importers._rows import BATCH_HEADERS, Sheet, first_column

TEMPLATE = (
    Gemm("qkv", 512, 4096, 6144, repeat=32),
    Gemm("attention scores", 2048, 128, 512, count=8, repeat=32),
    Gemm("lm head", 1, 4096, 128256, type_b="FP8"),
)
"""A table to start from, which uses every kind of column."""

_DIMENSIONS = ("m", "k", "n")
_NAME_HEADERS = ("name", "layer_name", "layer", "gemm", "op", "l")
_OPTIONAL = ("count", "repeat", *OPERAND_TYPES)


def is_header(names: Sequence[str]) -> bool:
    """Two of the three will do, so that the missing one can be named."""
    return sum(dimension in names for dimension in _DIMENSIONS) >= 2


def layers(table: Table) -> Layers:
    sizes = [_required(table, dimension) for dimension in _DIMENSIONS]
    optional = {name: table.column(name) for name in _OPTIONAL}
    optional["batch"] = first_column(table, BATCH_HEADERS)
    name_column = first_column(table, _NAME_HEADERS)
    unclaimed = 0 not in (*sizes, *optional.values())
    if name_column is None and unclaimed and not table.rows[0].text(0).isdecimal():
        name_column = 0
    sheet = Sheet(table, name_column)
    absent = [name for name, column in optional.items() if column is None]
    sheet.leave_unused({name_column, *sizes, *optional.values()}, absent)
    if optional["batch"] is not None:
        sheet.note("The batch column multiplies m")

    gemms = []
    # SCALE-Sim's lists have section titles. In our own table a lone name is an unfinished row.
    rows = sheet.layer_rows(sizes, titles="name" not in table.headers)
    for position, (row, (m, k, n)) in enumerate(rows, start=1):
        count, repeat, batch = (
            sheet.optional(row, optional[name]) for name in ("count", "repeat", "batch")
        )
        types = (row.text(optional[name]) or None for name in OPERAND_TYPES)
        try:
            gemms.append(Gemm(sheet.name(row, position), m * batch, k, n, count, repeat, *types))
        except InputError as error:
            raise row.error(error) from None
    return Layers(tuple(gemms), sheet.notes)


def _required(table: Table, name: str) -> int:
    if (column := table.column(name)) is None:
        raise InputError(
            f"The table has no column {name}; its header is {', '.join(table.headers)}"
        )
    return column


def table_frame(gemms: Sequence[Gemm]) -> pd.DataFrame:
    """The GEMMs as a table to edit."""
    return pd.DataFrame({field: [getattr(gemm, field) for gemm in gemms] for field in FIELDS})


def table_text(gemms: Sequence[Gemm]) -> str:
    """CSV that `read` turns back into the same GEMMs."""
    return to_csv(table_frame(gemms))
