"""What readers of layer lists share: finding columns, telling layers from totals, and notes."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import pairwise
from operator import add
from typing import Any

from majestic.core.checks import InputError, refusal, shown, typed_number
from majestic.core.dtypes import TYPES, is_wide, named
from majestic.core.messages import Message
from majestic.core.tables import FileTable, Row, is_blank
from majestic.workload.gemm import OPERAND_TYPES, WARNING, Gemm, Layers
from majestic.workload.importers._file import WIDE_NOTE, listed

# The columns that any list may have, and the headers that each goes by.
_TYPE = "(?:d|data_?)?type|precision"
_COMMON = {
    "batch": "batch(?:_?size|es)?",
    "count": "b|batch_?(?:count|cnt)|count",
    "repeat": "repeats?|repetitions|(?:name|op|operation|repeat)_count|call_?count"
    "|(?:n|num|number|no|total)?_?(?:of_)?(?:calls|occurrences|invocations|instances|launches)",
    "type_a": f"(?:a|act|activations?|input)_?(?:{_TYPE})|(?:{_TYPE})_?a",
    "type_b": f"(?:b|w|weights?)_?(?:{_TYPE})|(?:{_TYPE})_?b",
}
_BOTH_TYPES = re.compile(f"(?:{_TYPE})(?:_a_b)?")
_LAYERS = re.compile(
    "(?:(?:n|num|number|no|total)_?(?:of_)?(?:hidden_)?)?(?:layers|blocks)|n_layer|layers?_count"
)
_NOT_A_FACTOR = re.compile(r"ld[a-e]|stride_[a-e]|(?:\w+_)?(?:id|index|idx)|no|row|alpha|beta")
_FACTOR = re.compile(
    rf"{_LAYERS.pattern}|(?:\w+_)?(?:times|freq|frequency|multiplier|multiplicity)"
)
_SMALL = 4096
_FP4 = re.compile(r"(?:torch\.|c10::)?(?:fp?|float)4(?:_?e2m1\w*|_r)?|e2m1", re.IGNORECASE)

_TOTAL = re.compile(
    r"\b(?:sub)?totals?\b|^(?:grand |sub-? ?)?(?:sum|average|mean)\W*(?:$|(?:of|per)\b)", re.I
)
_SPLIT_NUMBER = re.compile(r"\d{1,3},0\d\d")


class Sheet:
    """A table being read: which columns are used so far, its GEMMs, and the notes for the user."""

    def __init__(self, table: FileTable) -> None:
        self.table = table
        self.used: set[int | None] = set()
        self._name_column: int | None = None
        self._gemms: list[Gemm] = []
        self._notes: dict[str, list[Row]] = defaultdict(list)
        spellings = dict(_COMMON)
        if "count" in table.headers and {"b", "batch_count"} & set(table.headers):
            # If there is a batch count too, a plain `count` is the number of calls.
            spellings["count"] = spellings["count"].removesuffix("|count")
            spellings["repeat"] += "|count"
        self.columns = {name: self.claim(pattern) for name, pattern in spellings.items()}
        # A column called `type` may hold kinds of layer instead, so its cells decide.
        both = (c for c, header in enumerate(table.headers) if _BOTH_TYPES.fullmatch(header))
        self._both_types = next(
            (c for c in both if table.headers[c] != "type" or self._has_types(c)), None
        )
        self.used.add(self._both_types)
        for row in table.hidden_rows:
            self.note(f"{WARNING}hidden rows are counted; delete them to leave them out", row)

    def claim(self, pattern: str) -> int | None:
        """The one column whose header matches `pattern`, which is then marked as used."""
        found = [header for header in self.table.headers if re.fullmatch(pattern, header)]
        if len(set(found)) > 1:
            raise InputError(f"The columns {' and '.join(found)} mean the same here. Keep one")
        column = self.table.column(found[0]) if found else None
        self.used.add(column)
        return column

    def repeat_by_layers(self, sizes: Sequence[int]) -> None:
        """A number of layers is the repeat, unless the table has one or lists every layer."""
        headers = self.table.headers
        found = (c for c, header in enumerate(headers) if _LAYERS.fullmatch(header))
        column = next((c for c in found if c not in self.used and self._is_whole(c)), None)
        if column is None or self.columns["repeat"] is not None:
            return
        values = set(map(typed_number, self.table.distinct[column]))
        if 0 in values or values == set(range(1, len(self.table.rows) + 1)):
            return  # They may be the layers' numbers.
        alike = max(Counter(tuple(map(row.text, sizes)) for row in self.table.rows).values())
        if len(values) == 1 and alike > max(1, min(values) / 2):
            raise InputError(
                f"The column {headers[column]} is {min(values):g} in every row, and {alike:,} rows "
                "have one shape. Name it repeat if each row runs that often; remove it if the "
                "table already lists every layer"
            )
        self.columns["repeat"] = column
        self.used.add(column)
        self.note(f"The column {headers[column]} is read as repeat: how often each row runs")

    def name_by(self, column: int | None) -> FileTable:
        """Returns the table, whose names no longer count as evidence of its decimal mark."""
        self._name_column = column
        self.used.add(column)
        if column is not None:
            self.table = replace(self.table, text_columns=(self.table.headers[column],))
        return self.table

    def name(self, row: Row) -> str:
        return row.text(self._name_column)

    def factor(self, row: Row, name: str) -> int:
        return self.table.optional(row, self.columns[name])

    def add(self, row: Row, m: int, k: int, n: int, groups: int = 1, **fields: Any) -> None:
        """Add the row's GEMM, with the name, the factors and the types that any list may give."""
        count, repeat, batch = (self.factor(row, name) for name in ("count", "repeat", "batch"))
        name = self.name(row) or f"GEMM {len(self._gemms) + 1}"
        try:
            type_a, type_b = self._types(row)
            gemm = Gemm(
                name,
                m=m * batch,
                k=k,
                n=n,
                count=groups * count,
                repeat=repeat,
                type_a=type_a,
                type_b=type_b,
                **fields,
            )
        except InputError as error:
            raise row.error(error) from None
        self._gemms.append(gemm)

    def _types(self, row: Row) -> tuple[str | None, str | None]:
        """None, for an empty cell or a type such as FP32, leaves the choice to the caller."""
        # One cell may name both, or each in turn: `('c10::Half', 'c10::Half')`.
        both = [word.strip(" '\"()[]") for word in row.text(self._both_types).split(",")]
        if len(both) == 1:
            both *= 2
        text_a = row.text(self.columns["type_a"]) or both[0]
        text_b = row.text(self.columns["type_b"]) or both[1]
        if is_wide(text_a) or is_wide(text_b):
            self.note(WIDE_NOTE, row)
        for field, text in zip(OPERAND_TYPES, (text_a, text_b), strict=True):
            if _FP4.fullmatch(text):
                raise InputError(
                    f"{field} {shown(text)} does not say how it is scaled. Write MXFP4 or NVFP4, "
                    "and give k in numbers rather than in packed pairs"
                )
            if text and not named(text) and not is_wide(text):
                raise refusal(field, f"one of {', '.join(TYPES)} or FP32", text)
        return named(text_a), named(text_b)

    def note(self, text: str, *rows: Row) -> None:
        """Rows with the same note are listed in one line."""
        self._notes[text] += rows

    def layers(self) -> Layers:
        def label(row: Row) -> str:
            return f"row {row.line} ({shown(self.name(row) or next(filter(None, row.cells)))})"

        notes = [text for text, rows in self._notes.items() if not rows]
        for text, rows in self._notes.items():
            if rows:
                notes.append(f"{text}: {listed([label(row) for row in rows])}")
        return Layers(tuple(self._gemms), tuple(notes))

    def note_unused(self) -> None:
        """Note the other columns, but refuse one that may be a misspelling of an absent one."""
        unused = {c: h for c, h in enumerate(self.table.headers) if h and c not in self.used}
        absent = [name for name, column in self.columns.items() if column is None]
        ignored = []
        for column, header in unused.items():
            if header != "type" and (meant := get_close_matches(header, absent, n=2, cutoff=0.7)):
                raise InputError(
                    f"The column {shown(header)} is not known. Name it {' or '.join(sorted(meant))}"
                    " if that is meant; otherwise remove it"
                )
            if self._has_types(column):
                advice = "If it gives an operand's type, name it type_a, type_b or dtype"
            elif self._may_multiply(column):
                advice = "If it multiplies the work, name it count or repeat"
            else:
                ignored.append(header)
                continue
            self.note(f"{WARNING}the column {shown(header)} is not used. {advice}")
        if ignored:
            self.note(f"Columns not used: {', '.join(ignored)}")

    def _has_types(self, column: int) -> bool:
        return any(named(c) or is_wide(c) or _FP4.fullmatch(c) for c in self.table.distinct[column])

    def _is_whole(self, column: int) -> bool:
        values = set(map(typed_number, self.table.distinct[column]))
        return bool(values - {0, 1}) and all(v >= 0 and v.is_integer() for v in values)

    def _may_multiply(self, column: int) -> bool:
        """By its header, or if its numbers are whole and one is small. `x32` is a number too."""
        header, cells = self.table.headers[column], self.table.distinct[column] - {"0", "1"}
        if _FACTOR.fullmatch(header):
            return bool(cells)
        numbers = (typed_number(cell.strip("xX×* ")) for cell in cells)
        values = [number for number in numbers if not math.isnan(number)]
        are_whole = all(v >= 0 and v.is_integer() for v in values)
        is_small = any(1 < v <= _SMALL for v in values)
        return are_whole and is_small and not _NOT_A_FACTOR.fullmatch(header)

    def layer_rows(self, sizes: Sequence[int], *, titles: bool) -> list[tuple[Row, list[int]]]:
        """The rows that are layers, each with its numbers in the columns `sizes`."""
        layers: list[tuple[Row, list[int]]] = []
        sums = section_sums = [0] * len(sizes)
        for row in self.table.rows:
            name = self.name(row)
            labelled_total = _TOTAL.search(name or row.cells[0])
            if labelled_total and any(is_blank(row.text(column)) for column in sizes):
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
            sums = list(map(add, values, sums))
            section_sums = list(map(add, values, section_sums))
        if not layers:
            raise InputError("The table has a header and no rows with sizes")
        return layers

    def _numbers(self, row: Row, sizes: Sequence[int]) -> list[int]:
        try:
            self._check_alignment(row, sizes)
            return [self.table.whole(row, column) for column in sizes]
        except InputError as error:
            if name := self.name(row):
                raise InputError(Message(error.message, f" (in {shown(name)})")) from None
            raise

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
    """A single cell of words. If it has three numbers, it is a layer with the wrong separator."""
    cells = list(filter(None, row.cells))
    return len(cells) == 1 and len(re.findall(r"(?<!\w)\d+(?!\w)", cells[0])) < 3
