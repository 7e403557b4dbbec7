"""The one reader of users' tables: workbooks, and CSV as people save, type or paste it."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from majestic._checks import MAX_DIMENSION, InputError, refusal, shown, typed_number
from majestic._files import Source, read_bytes, read_text, unguarded
from majestic._lazy import cached_property
from majestic._workbooks import refuse_other_kinds, sheets

MAX_ROWS = 100_000

_SEPARATORS = (",", ";", "\t", "|", " ")
_HEADER_SEARCH_ROWS = 100
_DIGIT_GAP = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")
_MARKDOWN = re.compile(r"```\w*|[-:]{3,}")
_SWAP_MARKS = str.maketrans(".,", ",.")


class Row(NamedTuple):
    line: int
    """Counted from 1 at the top of the file, as a spreadsheet numbers its rows."""
    cells: tuple[str, ...]
    """Without the empty ones at its end."""
    width: int = 0
    """How many it had with those."""

    def text(self, column: int | None) -> str:
        """A cell without its padding; empty where the row or the table lacks that column."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def error(self, cause: object) -> InputError:
        return InputError(f"Row {self.line}: {cause}")


@dataclass(frozen=True)
class Table:
    headers: tuple[str, ...]
    """In lower case, with `_` between words."""
    rows: tuple[Row, ...]
    """Those below the header, less empty rows, `#` comments, Markdown and repeated headers."""
    separator: str
    text_columns: Collection[str] = ()
    """Columns of free text, whose cells say nothing about how the file writes its numbers."""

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
        if not (low <= value <= high and value.is_integer()):
            raise self._refusal(row, column, f"a whole number from {low:,} to {high:,}")
        return int(value)

    def positive(self, row: Row, column: int, low: float = 1e-9, high: float = 1e12) -> float:
        value = self._value(row, column, integral=False)
        if not low <= value <= high:
            raise self._refusal(row, column, f"a positive number from {low:g} to {high:g}")
        return value

    def _name(self, column: int) -> str:
        return Row(0, self.headers).text(column) or f"column {column + 1}"

    def _refusal(self, row: Row, column: int, requirement: str) -> InputError:
        return row.error(refusal(self._name(column), requirement, row.text(column)))

    def _value(self, row: Row, column: int, *, integral: bool) -> float:
        text = row.text(column)
        point, comma = _readings(text)
        if math.isnan(point) or math.isnan(comma) or point == comma:
            return comma if math.isnan(point) else point
        if self._decimal_mark:
            return point if self._decimal_mark == "." else comma
        if integral and "," in text and not comma.is_integer():
            return point
        raise row.error(
            f"{self._name(column)} {shown(text)} could be read two ways, as {point:.12g} or "
            f"{comma:.12g}. Write it without a thousands mark, or with another number of decimals"
        )

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that the file's other numbers prove, if they agree on one."""
        proven = set()
        for row in self.rows:
            for header, cell in zip(self.headers, row.cells, strict=False):
                point, comma = _readings(cell)
                if header not in self.text_columns and math.isnan(point) != math.isnan(comma):
                    proven.add("," if math.isnan(point) else ".")
        if not proven and self.separator == ",":
            return "."
        return proven.pop() if len(proven) == 1 else None


def _readings(text: str) -> tuple[float, float]:
    """A cell's value with a decimal point and with a decimal comma; NaN where it has none."""
    if text.isdecimal():
        return float(text), float(text)
    text = _DIGIT_GAP.sub("", text)
    return typed_number(text), typed_number(text.translate(_SWAP_MARKS))


def open_table(
    source: Source,
    is_header: Callable[[Sequence[str]], bool],
    expected: str,
    text_columns: Collection[str] = (),
) -> Table:
    """`read_table` of a text file, or of the one sheet of a workbook that has such a header."""

    def has_header(text: str) -> bool:
        return any(is_header(_headers(r)) for r in islice(_rows(text, ","), _HEADER_SEARCH_ROWS))

    content = source if isinstance(source, bytes) else read_bytes(source)
    refuse_other_kinds(content)
    if not content.startswith(b"PK\3\4"):
        return read_table(read_text(content), is_header, expected, text_columns)
    texts = sheets(read_bytes(content))
    found = [title for title, text in texts.items() if has_header(text)] or list(texts)[:1]
    if len(found) > 1:
        titles = ", ".join(map(shown, found[:5]))
        raise InputError(f"Several sheets hold such a table: {titles}. Hide or delete all but one")
    return read_table(texts[found[0]] if found else "", is_header, expected, text_columns)


def read_table(
    text: str,
    is_header: Callable[[Sequence[str]], bool],
    expected: str,
    text_columns: Collection[str] = (),
) -> Table:
    """Read from the first row that `is_header` accepts; that row also settles the separator.

    `is_header` sees names as `Table.headers` holds them. `expected` describes the header for the
    message, as in "the columns k and bf16".
    """
    for separator in _SEPARATORS:
        rows = _rows(text, separator)
        stray = None
        for row in islice(rows, _HEADER_SEARCH_ROWS):
            headers = _headers(row)
            if is_header(headers):
                if stray:
                    raise stray.error(
                        f"it holds numbers but lies above the header, which is row {row.line}. "
                        "Move the header to the top"
                    )
                return Table(headers, _body(rows, headers), separator, text_columns)
            stray = stray or (row if _is_mostly_numbers(row) else None)
    first = next(_rows(text, ","), None)
    if first is None:
        raise InputError(f"The table is empty. It needs a header with {expected}")
    raise InputError(
        f"No header with {expected} was found; the table begins {shown(','.join(first.cells))}"
    )


def _is_mostly_numbers(row: Row) -> bool:
    """Unlike a title. Sorting a sheet with its header leaves such rows above it."""
    is_number = [not math.isnan(typed_number(cell)) for cell in row.cells if cell]
    return sum(is_number) >= max(2, len(is_number) / 2) and not row.cells[0].startswith("#")


def _headers(row: Row) -> tuple[str, ...]:
    return tuple("_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in row.cells)


def _body(rows: Iterator[Row], headers: tuple[str, ...]) -> tuple[Row, ...]:
    def is_data(row: Row) -> bool:
        is_comment = row.cells[0].startswith("#") and not any(map(str.isdecimal, row.cells))
        is_markup = _MARKDOWN.fullmatch("".join(row.cells))
        return not (is_comment or is_markup) and _headers(row) != headers

    body = tuple(islice(filter(is_data, rows), MAX_ROWS + 1))
    if len(body) > MAX_ROWS:
        raise InputError(f"The table has more than the limit of {MAX_ROWS:,} rows")
    if not body:
        raise InputError("The table has a header and no rows")
    return body


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for line, raw in enumerate(reader, start=1):
            cells = [unguarded(cell.strip()) for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, tuple(cells), len(raw))
    except csv.Error as error:
        raise InputError(f"Row {reader.line_num}: {error}. Is a quote left open?") from None
