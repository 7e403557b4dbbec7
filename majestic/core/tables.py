"""A user's table: its rows, and its numbers as people write them. `table_files` reads one."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import filterfalse
from typing import NamedTuple

from majestic.core.checks import MAX_DIMENSION, InputError, refusal, shown, typed_number
from majestic.core.lazy import cached_property
from majestic.core.messages import Message, RowNumber

MAX_ROWS = 100_000
# The micro sign and the Greek letter look alike, and both get typed.
_TIME_UNITS = {
    1.0: ("ns", "nsec", "nanoseconds"),
    1e3: ("us", "µs", "μs", "usec", "microseconds"),
    1e6: ("ms", "msec", "milliseconds"),
    1e9: ("s", "sec", "seconds"),
}
TIME_UNITS_NS = {name: ns for ns, names in _TIME_UNITS.items() for name in names}

_PLACEHOLDERS = ("", "-", "--", "–", "—", "n/a", "na", "none")
_LONGEST_HEADER = 100
_ROUNDING_ERROR = 1e-12
_DIGIT_GAP = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")
_WORD = re.compile(r"[^\W_]+")
_SWAP_MARKS = str.maketrans(".,", ",.")


class Row(NamedTuple):
    line: int
    """Counted from 1 at the top of the file, as a spreadsheet numbers its rows."""
    cells: tuple[str, ...]
    """Without the empty ones at its end."""
    width: int = 0
    """The number of cells, including those empty ones."""

    def text(self, column: int | None) -> str:
        """A cell without its padding; empty where the row or the table lacks that column."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def has_time(self, column: int | None) -> bool:
        """False where the cell is blank, or marks a run that failed."""
        return self.text(column).lower() not in ("", "nan", "-nan", "n/a", "#n/a", "-")

    def as_headers(self) -> tuple[str, ...]:
        return tuple(map(_header, self.cells))

    def error(self, cause: str | InputError) -> InputError:
        """An error within it counts as plain text, since it names a column and no setting."""
        text = cause if isinstance(cause, str) else str(cause)
        return InputError(Message("Row ", RowNumber(self.line), ": ", text))


@dataclass(frozen=True)
class FileTable:
    headers: tuple[str, ...]
    """In lower case, with `_` between words."""
    rows: tuple[Row, ...]
    """Those below the header, less empty rows, `#` comments, Markdown and repeated headers."""
    separator: str
    text_columns: Collection[str] = ()
    """Columns of free text, whose cells say nothing about how the file writes its numbers."""
    hidden_rows: tuple[Row, ...] = ()
    """Those of `rows` that a workbook hides or filters out."""

    def column(self, name: str) -> int | None:
        if self.headers.count(name) > 1:
            raise InputError(f"The header has the column {name} more than once")
        return self.headers.index(name) if name in self.headers else None

    def require_aligned(self, *, short_rows: bool = True) -> None:
        """Refuse cells beyond the header: an unquoted `4,096` would shift its neighbours."""
        for row in self.rows:
            if len(row.cells) > len(self.headers):
                raise row.error(
                    f"it has {len(row.cells)} cells and the header has {len(self.headers)}. "
                    f"Put quotes around a value that holds the separator {self.separator!r}"
                )
            if not short_rows and row.width < len(self.headers):
                raise row.error(
                    f"it has {row.width} cells and the header has {len(self.headers)}. Give every "
                    "column a cell, even if an empty one"
                )

    def whole(self, row: Row, column: int, low: int = 1, high: int = MAX_DIMENSION) -> int:
        value = self._value(row, column, integral=True)
        # A spreadsheet's arithmetic leaves such values as 14336.00000000001.
        nearest = round(value) if math.isfinite(value) else low - 1
        if not (low <= nearest <= high and math.isclose(value, nearest, rel_tol=_ROUNDING_ERROR)):
            raise self._refusal(row, column, f"a whole number from {low:,} to {high:,}")
        return nearest

    def optional(self, row: Row, column: int | None, low: int = 1) -> int:
        """A whole number. A blank cell, or no such column, gives `low`."""
        return low if column is None or is_blank(row.text(column)) else self.whole(row, column, low)

    def time(self, row: Row, column: int | None, high: float = 1e12) -> float:
        """In the column's own unit; 0 where the row has none."""
        if column is None or not row.has_time(column):
            return 0.0
        return self.positive(row, column, 0, high)

    def positive(self, row: Row, column: int, low: float = 1e-9, high: float = 1e12) -> float:
        value = self._value(row, column, integral=False)
        if not low <= value <= high:
            raise self._refusal(row, column, f"a positive number from {low:g} to {high:g}")
        return value

    def _name(self, column: int) -> str:
        return Row(0, self.headers).text(column) or f"column {column + 1}"

    def _refusal(self, row: Row, column: int, requirement: str) -> InputError:
        cause = str(refusal(self._name(column), requirement, row.text(column)))
        if row.text(column).startswith("="):
            cause += ", a formula with no saved result. Open the file in a spreadsheet, and save it"
        return row.error(cause)

    def _value(self, row: Row, column: int, *, integral: bool) -> float:
        text = row.text(column)
        point, comma = _both_values(text)
        if math.isnan(point) or math.isnan(comma) or point == comma:
            return comma if math.isnan(point) else point
        if self._decimal_mark:
            return point if self._decimal_mark == "." else comma
        if integral and "," in text and not (comma.is_integer() and self._may_pad_decimals):
            return point
        raise row.error(
            f"{self._name(column)} {shown(text)} could be read two ways, as {point:.12g} or "
            f"{comma:.12g}. Write it without a thousands mark, or with another number of decimals"
        )

    @cached_property
    def distinct(self) -> tuple[set[str], ...]:
        """Each column's distinct cells, without blank ones."""
        columns = tuple(set[str]() for _ in self.headers)
        for row in self.rows:
            for cells, cell in zip(columns, row.cells, strict=False):
                cells.add(cell)
        return tuple(set(filterfalse(is_blank, cells)) for cells in columns)

    @cached_property
    def _numbers(self) -> dict[str, tuple[float, float]]:
        columns = zip(self.headers, self.distinct, strict=True)
        texts = set[str]().union(*(cells for h, cells in columns if h not in self.text_columns))
        values = {text: _both_values(text) for text in texts}
        return {text: both for text, both in values.items() if not all(map(math.isnan, both))}

    @cached_property
    def _may_pad_decimals(self) -> bool:
        """Whether `3,000` could be 3: only if the file writes all its numbers that way."""
        return all(text.endswith(",000") for text in self._numbers)

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The decimal mark that the file's unambiguous numbers use, if they agree on one."""
        proven = {
            "," if math.isnan(point) else "."
            for point, comma in self._numbers.values()
            if math.isnan(point) or math.isnan(comma)
        }
        if not proven and self.separator == ",":
            return "."
        return proven.pop() if len(proven) == 1 else None


def is_blank(cell: str) -> bool:
    """Empty, or filled in as people do where a column does not apply."""
    return cell.lower() in _PLACEHOLDERS


def _both_values(text: str) -> tuple[float, float]:
    """A cell's value with a decimal point and with a decimal comma; NaN where it has none."""
    if text.isdecimal():
        return float(text), float(text)
    text = _DIGIT_GAP.sub("", text)
    return typed_number(text), typed_number(text.translate(_SWAP_MARKS))


def _header(cell: str) -> str:
    return "_".join(_WORD.findall(cell[:_LONGEST_HEADER].lower()))
