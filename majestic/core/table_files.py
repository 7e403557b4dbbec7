"""The one reader of users' tables: workbooks, and CSV as people save, type or paste it."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from majestic.core.checks import InputError, shown, typed_number
from majestic.core.files import Source, check_limit, read_bytes, read_text, unguarded
from majestic.core.kernel_logs import begins_log, is_command, read_log
from majestic.core.tables import MAX_ROWS, FileTable, Row
from majestic.core.workbooks import MAX_CELLS, MAX_LINES, Worksheet, sheets

MAX_COLUMNS = 1000

_SEPARATORS = (",", ";", "\t", "|", " ")
_HEADER_SEARCH_ROWS = 100
_MARKDOWN = re.compile(r"```\w*|[-:]{3,}")
_SAVE_AS = "Save it as .xlsx or CSV"
_WEIGHTS = "Give the model's config.json, an ONNX export or a profiler trace"
_KERNELS = "Give a PyTorch profiler trace, or a table of its GEMMs"
# By the bytes that begin it: each kind of file that is not a table, and what to do instead.
_OTHER_KINDS = {
    rb"\xd0\xcf\x11\xe0": ("an old or encrypted Office file (.xls)", _SAVE_AS),
    rb"PK.{28}mimetype.{0,40}opendocument": ("an OpenDocument file (.ods)", _SAVE_AS),
    rb"PAR1|ARROW1": ("a Parquet or Arrow file", _SAVE_AS),
    rb"%PDF": ("a PDF", "Copy its table into a spreadsheet"),
    rb"\x89PNG|\xff\xd8\xff|GIF8": ("an image", "Type its table into a spreadsheet"),
    rb"PK.{28,200}data\.pkl|\x80[\2-\5]": ("a PyTorch checkpoint or a pickle", _WEIGHTS),
    rb'.{4}\0{4}\{"': ("a safetensors file", _WEIGHTS),
    rb"GGUF": ("a GGUF file", _WEIGHTS),
    rb"\x89HDF|\x93NUMPY": ("an HDF5 or NumPy file", _WEIGHTS),
    rb".{4}(?:TFL3|ORTM)": ("a TensorFlow Lite or ONNX Runtime (.ort) model", _WEIGHTS),
    rb"SQLite format|NVIDIA Tegra|NVR\0": ("an SQLite database or an Nsight report", _KERNELS),
    rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc|.{257}ustar": ("an archive", "Unpack it"),
    rb"(?:[ -~]\0){4}|(?:\0[ -~]){4}": ("UTF-16 with no byte-order mark", "Save it as UTF-8"),
    rb"\s*\[\s*\{": ("a JSON list", _SAVE_AS),
    rb"version https://git-lfs": ("a Git LFS pointer", "Fetch the real file with git lfs pull"),
    rb"\s*<(?i:!doctype html|html|\?xml)": ("an HTML or XML page", "Download the raw file"),
}


class Wanted(NamedTuple):
    """How to recognise a table. Each test gets a row's cells, normalised as headers are."""

    is_header: Callable[[Sequence[str]], bool]
    expected: str
    """The header as an error describes it, such as "the columns k and bf16"."""
    text_columns: Collection[str] = ()
    or_log: bool = False
    """Whether a benchmark's log will do too. Its table is a `kernel_logs.Log`."""

    def begins(self, row: Row) -> bool:
        names = row.as_headers()
        return self.is_header(names) or (self.or_log and begins_log(names))


def open_table(source: Source, wanted: Wanted) -> FileTable:
    """From text, gzipped or not, or from the one sheet of a workbook that has such a header."""
    content = read_bytes(source)
    for signature, (kind, advice) in _OTHER_KINDS.items():
        if re.match(signature, content[:512], re.DOTALL):
            raise InputError(f"This is {kind}, which is not read. {advice}")
    if content.startswith(b"PK\3\4"):
        return _from_sheets(sheets(content), wanted)
    text = read_text(content)
    check_limit("The table", max(text.count("\n"), text.count("\r")), MAX_LINES, "lines")
    for separator in _SEPARATORS:  # The right one is that which yields the wanted header.
        if table := _from_rows(_rows(_records(text, separator)), separator, wanted):
            return table
    raise _no_header(_rows(_records(text, ",")), wanted)


def _from_sheets(worksheets: dict[str, Worksheet], wanted: Wanted) -> FileTable:
    found = {
        title: sheet
        for title, sheet in worksheets.items()
        if any(map(wanted.begins, islice(_rows(sheet.rows), _HEADER_SEARCH_ROWS)))
    }
    if len(found) > 1:
        titles = ", ".join(map(shown, list(found)[:5]))
        raise InputError(f"Several sheets hold such a table: {titles}. Hide or delete all but one")
    sheet = next(iter((found or worksheets).values()), Worksheet([], set()))
    # A sheet leaves out the empty cells at a row's end, so no row of it is short.
    rows = (row._replace(width=MAX_COLUMNS) for row in _rows(sheet.rows))
    if not (table := _from_rows(rows, ",", wanted)):
        raise _no_header(_rows(sheet.rows), wanted)
    return replace(table, hidden_rows=tuple(r for r in table.rows if r.line in sheet.hidden_rows))


def _from_rows(rows: Iterator[Row], separator: str, wanted: Wanted) -> FileTable | None:
    stray = None
    commands: list[Row] = []
    for row in islice(rows, _HEADER_SEARCH_ROWS):
        if is_command(row):  # Its -m, -n and -k would pass for a header.
            commands.append(row)
            continue
        headers = row.as_headers()
        if wanted.or_log and begins_log(headers):
            return read_log(_limited(chain(commands, [row], rows)), separator)
        if wanted.is_header(headers):
            if stray:
                raise stray.error(
                    f"it holds numbers but lies above the header, which is row {row.line}. "
                    "Move the header to the top"
                )
            return FileTable(headers, _body(rows, headers), separator, wanted.text_columns)
        if not stray and _is_mostly_numbers(row):
            stray = row
    return None


def _no_header(rows: Iterator[Row], wanted: Wanted) -> InputError:
    if (first := next(rows, None)) is None:
        return InputError(f"The table is empty. It needs a header with {wanted.expected}")
    begins = shown(",".join(first.cells))
    return InputError(f"No header with {wanted.expected} was found; the table begins {begins}")


def _is_mostly_numbers(row: Row) -> bool:
    """Tells data from a title. Sorting a sheet with its header leaves data above the header."""
    is_number = [not math.isnan(typed_number(cell)) for cell in row.cells if cell]
    return sum(is_number) >= max(2, len(is_number) / 2) and not row.cells[0].startswith("#")


def _body(rows: Iterator[Row], headers: tuple[str, ...]) -> tuple[Row, ...]:
    has_numbered_columns = any(map(str.isdecimal, headers))

    def is_data(row: Row) -> bool:
        if any(map(str.isdecimal, row.cells)) and not has_numbered_columns:
            return True
        is_comment = row.cells[0].startswith("#") and not any(map(str.isdecimal, row.cells))
        is_markup = _MARKDOWN.fullmatch("".join(row.cells))
        return not (is_comment or is_markup) and row.as_headers() != headers

    if not (body := _limited(filter(is_data, rows))):
        raise InputError("The table has a header and no rows")
    return body


def _limited(rows: Iterable[Row]) -> tuple[Row, ...]:
    kept = tuple(islice(rows, MAX_ROWS + 1))
    check_limit("The table", len(kept), MAX_ROWS, "rows")
    return kept


def _rows(records: Iterable[list[str]]) -> Iterator[Row]:
    total = 0
    for line, raw in enumerate(records, start=1):
        if not any(raw):
            continue
        total += len(raw)
        check_limit("The table", total, MAX_CELLS, "cells")
        cells = [unguarded(cell.strip()) for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        check_limit(f"Row {line}", len(cells), MAX_COLUMNS, "columns")
        if cells:
            yield Row(line, tuple(cells), len(raw))


def _records(text: str, separator: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    last_line = 0
    try:
        for row, cells in enumerate(reader, start=1):
            if reader.line_num > last_line + 1 and any(_holds_a_row(c, separator) for c in cells):
                raise InputError(
                    f"Row {row}: a quote opens here, and swallows the rows as far as line "
                    f"{reader.line_num}. Close the quote, or remove it"
                )
            last_line = reader.line_num
            yield cells
    except csv.Error as error:
        raise InputError(f"Row {last_line + 1}: {error}. Is a quote left open?") from None


def _holds_a_row(cell: str, separator: str) -> bool:
    """Whether a quoted cell has swallowed rows: one of its lines has numbers in several columns."""
    lines = cell.splitlines()
    return len(lines) > 1 and any(
        sum(part.strip(' "')[:1].isdecimal() for part in line.split(separator)) > 1
        for line in lines
    )
