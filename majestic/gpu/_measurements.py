"""Tables of measured GEMM times, from a file or from a caller's DataFrame."""

import re
from collections.abc import Sequence
from typing import cast

import numpy as np
import pandas as pd

from majestic._checks import InputError, choice, number, option, refusal, shown, whole
from majestic._files import Source, read_text
from majestic._tables import Row, Table, read_table
from majestic.gpu._dtypes import DTYPES

SIDES = ("m", "k", "n")
TIME_RANGE_US = (1e-3, 1e10)

_COLUMNS = (*SIDES, "time_us")
_EXPECTED = "the columns m, k, n and time_us"
# The micro sign and the Greek letter look alike, and both get typed.
_TIME_HEADER = re.compile(r"time_?[uµμ]s")
_TYPE_HEADERS = ("dtype", "data_type", "precision")
_CHIP_HEADERS = ("gpu", "chip")
_TORCH_TYPES = {"bfloat16": "BF16", "float8_e4m3fn": "FP8", "int8": "INT8", "float32": "FP32"}


def read_measurements(source: Source) -> pd.DataFrame:
    """Read a table with m, k, n, time_us and optionally dtype, from its path or its bytes."""
    table = read_table(read_text(source), _is_header, _EXPECTED, _TYPE_HEADERS + _CHIP_HEADERS)
    table.require_aligned()
    _require_one_chip(table)
    times = [header for header in table.headers if _TIME_HEADER.fullmatch(header)]
    if len(times) > 1:
        raise InputError("The header has the column time_us more than once")
    m, k, n, time = (cast(int, table.column(name)) for name in (*SIDES, times[0]))
    frame = pd.DataFrame(
        [
            (
                *(table.whole(row, side) for side in (m, k, n)),
                table.positive(row, time, *TIME_RANGE_US),
            )
            for row in table.rows
        ],
        columns=_COLUMNS,
    )
    column = table.column(next((name for name in _TYPE_HEADERS if name in table.headers), "dtype"))
    if any(row.text(column) for row in table.rows):
        frame["dtype"] = [_dtype(row, column) for row in table.rows]
    return frame


def _is_header(headers: Sequence[str]) -> bool:
    return set(SIDES) <= set(headers) and any(map(_TIME_HEADER.fullmatch, headers))


def _require_one_chip(table: Table) -> None:
    """A fit to the times of several chips would describe none of them."""
    for header in _CHIP_HEADERS:
        column = table.column(header)
        named = [(row, row.text(column)) for row in table.rows if row.text(column)]
        for row, name in named:
            if name.casefold() != named[0][1].casefold():
                raise row.error(
                    f"{header} is {shown(name)}, but earlier rows are of {shown(named[0][1])}. "
                    "Give each chip a table of its own"
                )


def _dtype(row: Row, column: int | None) -> str:
    name = row.text(column)
    try:
        return _TORCH_TYPES.get(name.lower().removeprefix("torch.")) or option(
            "dtype", name, DTYPES
        )
    except InputError as error:
        raise row.error(error) from None


def checked(measurements: pd.DataFrame, dtype: str | None) -> pd.DataFrame:
    """The five columns, validated. `dtype` picks rows of a typed table, or types an untyped one."""
    if not isinstance(measurements, pd.DataFrame):
        raise refusal("measurements", f"a file or a DataFrame with {_EXPECTED}", measurements)
    names = list(measurements.columns)
    for name in _COLUMNS:
        if names.count(name) != 1:
            raise InputError(f"The measurements need {_EXPECTED}, once each; check {name}")
    wanted = None if dtype is None else option("dtype", dtype, DTYPES)
    frame = pd.DataFrame({side: whole(side, measurements[side]).astype(int) for side in SIDES})
    frame["time_us"] = number("time_us", measurements["time_us"], *TIME_RANGE_US)
    if "dtype" not in names:
        return frame.assign(dtype=wanted or "BF16")
    frame["dtype"] = np.array(DTYPES)[choice("dtype", measurements["dtype"], DTYPES)]
    if wanted and not (frame["dtype"] == wanted).any():
        present = ", ".join(frame["dtype"].unique()) or "none"
        raise InputError(f"dtype: the table has no {wanted} rows; it has {present}")
    return frame[frame["dtype"] == wanted] if wanted else frame
