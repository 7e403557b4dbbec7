"""SCALE-Sim's convolution lists, lowered by im2col under SCALE-Sim's own rules."""

import re
from collections.abc import Sequence

from majestic._checks import InputError, refusal, shown
from majestic._tables import Row, Table
from majestic.workload.gemm import Gemm, Layers
from majestic.workload.importers._rows import BATCH_HEADERS, Sheet, first_column

COLUMNS = (
    "IFMAP Height",
    "IFMAP Width",
    "Filter Height",
    "Filter Width",
    "Channels",
    "Num Filter",
    "Strides",
)

# What a header says its column is. Height and width are often mislabelled, so they count as one.
_KINDS = {
    "batch": "batch",
    "stride": "stride",
    "filters": r"num.*filter|filters|out.*channel",
    "channel": "channel",
    "ifmap": "ifmap",
    "filter side": r"filter.?[hw]",
}
_DEPTHWISE = "DP"
_LOOKS_DEPTHWISE = re.compile(r"(?<![a-z])d[wp](?![a-z])|dwconv|depthwise", re.IGNORECASE)


def is_header(names: Sequence[str]) -> bool:
    kinds = set(map(_kind, names))
    return "filter side" in kinds and len(kinds - {None}) >= 4


def _kind(header: str) -> str | None:
    return next((kind for kind, words in _KINDS.items() if re.search(words, header)), None)


def layers(table: Table) -> Layers:
    sizes = _size_columns(table.headers)
    batch = first_column(table, BATCH_HEADERS)
    after = sizes[-1] + 1
    stride_across = after if _kind(Row(0, table.headers).text(after)) == "stride" else None
    name_column = sizes[0] - 1 if sizes[0] and sizes[0] - 1 != batch else None
    sheet = Sheet(table, name_column)
    absent = ("batch", "batch_size") if batch is None else ()
    sheet.leave_unused({name_column, *sizes, batch, stride_across}, absent)

    gemms = []
    rows = sheet.layer_rows(sizes, titles=True)
    for position, (row, (*shape, stride)) in enumerate(rows, start=1):
        name = sheet.name(row, position)
        across = sheet.optional(row, stride_across) if row.text(stride_across) else stride
        images = sheet.optional(row, batch)
        try:
            gemms.append(_lowered(name, shape, (stride, across), images))
        except InputError as error:
            raise row.error(error) from None
        if _DEPTHWISE in name:
            sheet.note("Depthwise, as DP in the name says, with one GEMM per channel", row)
        elif _LOOKS_DEPTHWISE.search(name):
            sheet.note("Read as written, not as depthwise, which only DP in a name marks", row)
    return Layers(tuple(gemms), sheet.notes)


def _size_columns(headers: tuple[str, ...]) -> range:
    """The seven that follow the name. A header that contradicts its place is refused."""
    kinds = [_kind(header) for header in headers]
    first = kinds.index("ifmap") if "ifmap" in kinds else 1
    columns = range(first, first + len(COLUMNS))
    for column, wanted in zip(columns, COLUMNS, strict=True):
        header = Row(0, headers).text(column)
        if not header or _kind(header) not in (_kind(wanted.lower()), None):
            raise InputError(
                f"Column {column + 1} must be {wanted}; got {shown(header)}. A convolution list "
                f"goes by position: Layer name, {', '.join(COLUMNS)}"
            )
    return columns


def _lowered(name: str, shape: Sequence[int], strides: tuple[int, int], images: int) -> Gemm:
    height, width, filter_height, filter_width, channels, filters = shape
    patches = (
        images
        * _positions("Height", height, filter_height, strides[0])
        * _positions("Width", width, filter_width, strides[1])
    )
    if _DEPTHWISE in name:
        return Gemm(name, patches, filter_height * filter_width, filters, count=channels)
    return Gemm(name, patches, filter_height * filter_width * channels, filters)


def _positions(side_name: str, side: int, extent: int, stride: int) -> int:
    """SCALE-Sim rounds up: a last, partial step counts."""
    if extent > side:
        raise refusal(f"Filter {side_name}", f"at most the IFMAP {side_name}, {side:,}", extent)
    return -((extent - side) // stride) + 1
