"""What the layer lists share: which rows are layers, and saying so when one is not."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import pairwise
from operator import add

from majestic._checks import InputError, shown, typed_number
from majestic._tables import Row, Table

BATCH_HEADERS = ("batch", "batch_size", "batchsize", "batches")

_TOTAL = re.compile(r"(?:grand |sub-? ?)?(?:totals?|sum|average|mean)\W*", re.IGNORECASE)
_SPLIT_NUMBER = re.compile(r"\d{1,3},0\d\d")
_LISTED_ROWS = 5


class Sheet:
    """A table with its name column, and the notes that reading it gives rise to."""

    def __init__(self, table: Table, name_column: int | None) -> None:
        names = () if name_column is None else (table.headers[name_column],)
        self.table = replace(table, text_columns=names)
        self._name_column = name_column
        self._notes: list[str] = []
        self._row_notes: dict[str, list[Row]] = defaultdict(list)

    def name(self, row: Row, position: int) -> str:
        return row.text(self._name_column) or f"GEMM {position}"

    def note(self, text: str, row: Row | None = None) -> None:
        """Rows that earn the same note share one line."""
        if row is None:
            self._notes.append(text)
        else:
            self._row_notes[text].append(row)

    @property
    def notes(self) -> tuple[str, ...]:
        by_row = (f"{text}: {self._listed(rows)}" for text, rows in self._row_notes.items())
        return (*self._notes, *by_row)

    def _listed(self, rows: list[Row]) -> str:
        def label(row: Row) -> str:
            name = row.text(self._name_column) or next(filter(None, row.cells))
            return f"row {row.line} ({shown(name)})"

        rest = len(rows) - _LISTED_ROWS
        return ", ".join(map(label, rows[:_LISTED_ROWS])) + (f" and {rest:,} more" * (rest > 0))

    def leave_unused(self, used: Collection[int | None], absent: Iterable[str]) -> None:
        """Note the other columns, but refuse one that may be a misspelling of an `absent` one."""
        headers = self.table.headers
        unused = [h for column, h in enumerate(headers) if h and column not in used]
        absent = list(absent)
        for header in unused:
            if meant := get_close_matches(header, absent, n=2, cutoff=0.7):
                raise InputError(
                    f"The column {shown(header)} is not known. Name it {' or '.join(sorted(meant))}"
                    " if that is meant; otherwise remove it"
                )
        if unused:
            self.note(f"Columns not used: {', '.join(unused)}")

    def optional(self, row: Row, column: int | None) -> int:
        """A factor that an empty cell leaves at 1."""
        return self.table.whole(row, column) if column is not None and row.text(column) else 1

    def layer_rows(self, sizes: Sequence[int], *, titles: bool) -> list[tuple[Row, list[int]]]:
        """The rows that are layers, each with its numbers in the columns `sizes`."""
        layers: list[tuple[Row, list[int]]] = []
        sums = section_sums = [0] * len(sizes)
        for row in self.table.rows:
            name = row.text(self._name_column)
            labelled_total = _TOTAL.fullmatch(name or row.cells[0])
            if labelled_total and not all(row.text(column).strip("-–") for column in sizes):
                self.note("Skipped as totals", row)
                continue
            if titles and name and _is_title(row):
                self.note("Skipped as a title, having no sizes", row)
                continue
            values = self._numbers(row, sizes)
            adds_up = len(layers) > 1 and values in (sums, section_sums)
            if labelled_total and adds_up:
                self.note("Skipped as totals", row)
                section_sums = [0] * len(sizes)
                continue
            if labelled_total or (adds_up and row is self.table.rows[-1]):
                self.note("Counted as a layer; remove it if it sums up other rows", row)
            if name.startswith("#"):
                self.note("Counted although it starts with #; remove it to leave it out", row)
            layers.append((row, values))
            sums, section_sums = (list(map(add, values, old)) for old in (sums, section_sums))
        if not layers:
            raise InputError("The table has a header and no rows with sizes")
        return layers

    def _numbers(self, row: Row, sizes: Sequence[int]) -> list[int]:
        try:
            self._check_alignment(row, sizes)
            return [self.table.whole(row, column) for column in sizes]
        except InputError as error:
            name = row.text(self._name_column)
            raise InputError(f"{error} (in {shown(name)})" if name else str(error)) from None

    def _check_alignment(self, row: Row, sizes: Sequence[int]) -> None:
        """An unquoted `4,096` shifts its neighbours, so a number with no header is refused."""
        headers, cells = self.table.headers, row.cells
        for column in range(max(sizes) + 1, len(cells)):
            cell = cells[column]
            if not cell or cell.startswith("#") or (column < len(headers) and headers[column]):
                continue
            if not math.isnan(typed_number(cell)):
                raise row.error(
                    f"the number {shown(cell)} in column {column + 1} has no header. Name the "
                    "column, or write numbers without a thousands mark"
                )
            self.note("Text in a column without a header is not used", row)
            break
        if self.table.separator == "," and len(cells) > max(sizes) + 1:
            for pair in map(",".join, pairwise(cells[min(sizes) :])):
                if _SPLIT_NUMBER.fullmatch(pair):
                    raise row.error(
                        f"{shown(pair)} could be one number or two. Write it without the comma"
                    )


def _is_title(row: Row) -> bool:
    """One cell of words. With three numbers it is a layer typed with another separator."""
    cells = list(filter(None, row.cells))
    return len(cells) == 1 and len(re.findall(r"(?<!\w)\d+(?!\w)", cells[0])) < 3


def first_column(table: Table, spellings: Sequence[str]) -> int | None:
    return next((table.column(name) for name in spellings if name in table.headers), None)
