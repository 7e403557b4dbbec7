"""An .xlsx workbook's sheets as rows of text, read within limits."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

from majestic.core.checks import InputError, shown
from majestic.core.files import check_limit

MAX_UNPACKED_BYTES = 64 * 2**20
MAX_CELLS = 3_000_000
MAX_LINES = 2**20
"""Excel's own limit on the rows of a sheet."""
MAX_SHEETS = 200
MAX_STYLES = 70_000
"""Excel itself allows 65,490."""
MAX_ENTRIES = 400_000
"""XML elements in all the parts that openpyxl loads whole: styles, names, properties, charts."""

_STREAMED_OR_UNREAD = re.compile(
    r"xl/(?:worksheets/[^/]+|sharedStrings\.xml|calcChain\.xml|comments.*"
    r"|(?:pivotCache|externalLinks|media|embeddings|model)/.+)"
)
_CELL = re.compile(rb"<(?:\w+:)?c[\s/>]")
_STYLE = re.compile(rb"<(?:\w+:)?xf[\s/>]")
_TAGS_PER_CELL = 4
_check = partial(check_limit, "The workbook")


class Worksheet(NamedTuple):
    """A sheet as it is seen: a merged cell's value is in each row and column that it covers."""

    rows: list[list[str]]
    hidden_rows: set[int]
    """Counted from 1."""


def sheets(content: bytes) -> dict[str, Worksheet]:
    """The visible sheets by title. A formula gives its saved result, or else stays as its text."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError("This is a zip archive but no .xlsx workbook. Unpack it, or save CSV")
        _check_sizes(archive)
        with warnings.catch_warnings(action="ignore"):
            return dict(_worksheets(content, archive))
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise InputError(f"The workbook is damaged or cut short: {shown(str(error))}") from None


def _check_sizes(archive: zipfile.ZipFile) -> None:
    """Apply the limits by counting XML tags, which is far quicker than parsing them."""
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"Unpacked, it is over the limit of {MAX_UNPACKED_BYTES // 2**20} MB")
    _check(len(archive.infolist()), 50 * MAX_SHEETS, "parts")
    cells = tags = entries = 0
    for member in archive.infolist():
        part = archive.read(member) if member.filename.endswith((".xml", ".rels")) else b""
        opened = part.count(b"<") - part.count(b"</")
        tags += opened
        _check(tags, _TAGS_PER_CELL * MAX_CELLS, "XML elements")
        if member.filename == "xl/styles.xml":
            _check(len(_STYLE.findall(part)), MAX_STYLES, "styles. Copy the table to a new one")
        if _STREAMED_OR_UNREAD.fullmatch(member.filename):
            cells += len(_CELL.findall(part))
            _check(cells, MAX_CELLS, "cells")
        else:
            entries += opened
            _check(entries, MAX_ENTRIES, "formats, names and chart entries")


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Where in the archive each sheet lies, by title."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    listed = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall(".//{*}sheet")
    _check(len(listed), MAX_SHEETS, "sheets")
    parts = {}
    for sheet in listed:
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if target := targets.get(link):
            parts[sheet.get("name", "")] = target[1:] if target[0] == "/" else f"xl/{target}"
    if len(set(parts.values())) < len(parts):
        raise ValueError("several sheets share one part")
    return parts


def _worksheets(content: bytes, archive: zipfile.ZipFile) -> Iterator[tuple[str, Worksheet]]:
    import openpyxl  # Slow to load.

    parts, cells = _sheet_parts(archive), 0
    # Read-only sheets are streamed. Loading one whole has unbounded cost.
    book = openpyxl.load_workbook(
        io.BytesIO(content), read_only=True, data_only=True, keep_links=False
    )
    for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
        sheet.reset_dimensions()  # Some programs write them wrongly, which would cut rows off.
        worksheet = Worksheet(rows=[], hidden_rows=set())
        for row in islice(sheet.iter_rows(values_only=True), MAX_LINES + 1):
            cells += len(row) + 1
            _check(cells, MAX_CELLS, "cells")
            worksheet.rows.append(["" if cell is None else str(cell) for cell in row])
        _check(len(worksheet.rows), MAX_LINES, "rows in a sheet")
        cells = _complete(worksheet, archive.open(parts[sheet.title]), cells)
        yield sheet.title, worksheet


def _complete(worksheet: Worksheet, xml: IO[bytes], cells: int) -> int:
    """Add what openpyxl omits when it streams a sheet, and return `cells` as `_unmerge` does."""
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    merged, line = [], 0
    for _, element in ElementTree.iterparse(xml):
        if element.tag.endswith("}mergeCell"):
            merged.append(range_boundaries(element.attrib["ref"]))
        elif element.tag.endswith("}row"):
            line = int(float(element.get("r", line + 1)))
            if element.get("hidden") in ("1", "true"):
                worksheet.hidden_rows.add(line)
            for cell in element:
                is_formula = len(cell) and cell[0].tag.endswith("}f") and "r" in cell.attrib
                # The type `str` with no value is a saved result: the empty text.
                if is_formula and cell.get("t") != "str" and not cell.findtext("{*}v"):
                    y, x = coordinate_to_tuple(cell.attrib["r"])
                    _put(worksheet.rows[y - 1], x - 1, f"={cell[0].text or ''}")
            element.clear()
    return _unmerge(worksheet.rows, merged, cells) if merged else cells


def _put(row: list[str], column: int, text: str) -> None:
    row.extend([""] * (column + 1 - len(row)))
    row[column] = text


def _unmerge(rows: list[list[str]], merged: list[Any], cells: int) -> int:
    """Copy each merged cell's value to the cells that it covers. Returns `cells` plus those.

    A row or column that is otherwise empty is skipped: it is there only to make the cell larger.
    """
    firsts = {y: next(x for x, c in enumerate(row) if c) for y, row in enumerate(rows) if any(row)}
    columns = {x for row in rows for x, cell in enumerate(row) if cell}
    for left, top, right, bottom in merged:
        x, y = left - 1, top - 1
        bottom = min(bottom, len(rows))
        if y not in firsts or not (text := "".join(rows[y][x:left])):
            continue
        if firsts[y] == x and not text[0].isdecimal():
            right = left  # Words that begin a row are a title or a label, however wide.
        cells += (bottom - y) * right
        _check(cells, MAX_CELLS, "cells")
        for row in (rows[line] for line in range(y, bottom) if line in firsts):
            for column in columns.intersection(range(x, right)):
                _put(row, column, text)
    return cells
