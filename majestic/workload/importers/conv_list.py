"""SCALE-Sim's convolution lists, lowered by im2col, with groups, padding and dilation too."""

import re
from collections.abc import Sequence

from majestic.core.checks import InputError, refusal, shown
from majestic.core.tables import FileTable, Row, is_blank
from majestic.workload._conv import check_groups, conv_sizes, positions
from majestic.workload.gemm import Layers
from majestic.workload.importers._rows import Sheet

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
_GROUPS, _PADDING, _DILATION = "(?:num_|n_)?groups?|g", "pad(?:s|ding)?", "dilations?(?:_rate)?"
_AXES = ("_?(?:h|height|y)", "_?(?:w|width|x)")
_DEPTHWISE = "DP"
_LOOKS_DEPTHWISE = re.compile(r"(?<![a-z])d[wp](?![a-z])|dwconv|depthwise", re.IGNORECASE)


def is_header(names: Sequence[str]) -> bool:
    kinds = set(map(_kind, names))
    return "filter side" in kinds and len(kinds - {None}) >= 4


def _kind(header: str) -> str | None:
    return next((kind for kind, words in _KINDS.items() if re.search(words, header)), None)


def layers(table: FileTable) -> Layers:
    sheet = Sheet(table)
    group_column = sheet.claim(_GROUPS)
    paddings = [sheet.claim(f"{_PADDING}(?:{axis})?") for axis in _AXES]
    dilations = [sheet.claim(f"{_DILATION}(?:{axis})?") for axis in _AXES]
    free = [column for column in range(len(table.headers) + 8) if column not in sheet.used]
    name_column, *sizes, after = _by_name(table.headers, free) or _by_position(table.headers, free)
    stride_across = after if _kind(Row(0, table.headers).text(after)) == "stride" else None
    table = sheet.name_by(name_column if name_column >= 0 else None)
    sheet.used.update((*sizes, stride_across))
    sheet.columns |= {"groups": group_column, "padding": paddings[0], "dilation": dilations[0]}
    sheet.note_unused()
    if paddings != [None, None]:
        sheet.note("With a padding column, output sizes round down as in PyTorch")

    for row, numbers in sheet.layer_rows(sizes, titles=True):
        height, width, filter_height, filter_width, channels, filters, stride = numbers
        name, groups = sheet.name(row), table.optional(row, group_column)
        across = stride if is_blank(row.text(stride_across)) else table.optional(row, stride_across)
        out_height = _outputs(
            table,
            row,
            "Height",
            side=height,
            extent=filter_height,
            stride=stride,
            padding_column=paddings[0],
            dilation_column=dilations[0],
        )
        out_width = _outputs(
            table,
            row,
            "Width",
            side=width,
            extent=filter_width,
            stride=across,
            padding_column=paddings[1],
            dilation_column=dilations[1],
        )
        if groups == 1 and _DEPTHWISE in name:
            groups, filters = channels, channels * filters
            sheet.note("Depthwise, as DP in the name says, with one GEMM per channel", row)
        elif groups == 1 and _LOOKS_DEPTHWISE.search(name):
            sheet.note("Read as written, not as depthwise, which DP in a name or groups mark", row)
        try:
            check_groups(groups, channels, filters)
        except InputError as error:
            raise row.error(error) from None
        weight = (filters, channels // groups, filter_height, filter_width)
        sheet.add(row, *conv_sizes(out_height * out_width, weight, groups))
    return sheet.layers()


def _by_name(headers: tuple[str, ...], free: list[int]) -> list[int]:
    """As `_by_position`, for a header that has SCALE-Sim's own names once each, out of order."""
    wanted = [name.lower().replace(" ", "_") for name in COLUMNS]
    if any(headers.count(name) != 1 for name in wanted):
        return []
    sizes = [headers.index(name) for name in wanted]
    if sizes == sorted(sizes):
        return []
    name = next((column for column, header in enumerate(headers) if "name" in header), -1)
    across = (column for column, header in enumerate(headers) if _kind(header) == "stride")
    return [name, *sizes, next((column for column in across if column not in sizes), free[-1])]


def _by_position(headers: tuple[str, ...], free: list[int]) -> list[int]:
    """The columns of the name (or -1), the seven sizes and the next. Refuses a misplaced header."""
    texts = [Row(0, headers).text(column) for column in free]
    first = next((place for place, text in enumerate(texts) if _kind(text) == "ifmap"), 1)
    for column, header, wanted in zip(free[first:], texts[first:], COLUMNS, strict=False):
        if not header or _kind(header) not in (_kind(wanted.lower()), None):
            raise InputError(
                f"Column {column + 1} must be {wanted}; got {shown(header)}. A convolution list "
                f"goes by position: Layer name, {', '.join(COLUMNS)}"
            )
    name_column = free[first - 1] if first > 0 else -1
    return [name_column, *free[first : first + len(COLUMNS) + 1]]


def _outputs(
    table: FileTable,
    row: Row,
    side_name: str,
    *,
    side: int,
    extent: int,
    stride: int,
    padding_column: int | None,
    dilation_column: int | None,
) -> int:
    """The outputs along one axis. With no padding column they round up, as in SCALE-Sim."""
    word, dilation = row.text(padding_column).lower(), table.optional(row, dilation_column)
    if word == "same":
        return -(-side // stride)
    padding = 0 if word == "valid" else table.optional(row, padding_column, low=0)
    if positions(side, extent, stride, padding, dilation) < 1:
        requirement = f"at most the IFMAP {side_name}, {side:,}, allowing for padding and dilation"
        raise row.error(refusal(f"Filter {side_name}", requirement, extent))
    partial = stride - 1 if padding_column is None else 0
    return positions(side + partial, extent, stride, padding, dilation)
