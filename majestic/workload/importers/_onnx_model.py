"""Parse an ONNX file within limits, and read what its nodes and inputs declare."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from majestic.core.checks import InputError, shown
from majestic.core.files import MAX_PACKING, check_limit, most_unpacked
from majestic.workload.importers._file import File

Shape = tuple[int, ...]

SMALL = 256
"""The most elements of a tensor whose values are kept."""
MAX_NODES = 100_000
MAX_TENSORS = 300_000
MAX_FIELDS = 2_000_000
MAX_RANK = 32
MAX_SYMBOLS = 200
MAX_SYMBOL_LENGTH = 200
MAX_INLINED_BYTES = 128 * 2**20

_FIELDS_PER_REPORT = 50_000
# Protobuf's wire types. A group, 3 and 4, has only its tags.
_FIXED_BYTES, _LENGTH_FOLLOWS = {1: 8, 3: 0, 4: 0, 5: 4}, 2


def parsed(file: File) -> onnx.ModelProto:
    """Parsed from bytes, so that onnx never opens the files that external data names."""
    try:
        _check_fields(file)
        model = onnx.load_model_from_string(file.content)
        _check_nodes(model, len(file.content))
        inner = (a.g for n in all_nodes(model.graph) for a in n.attribute if a.HasField("g"))
        tensors = 0
        for graph in (model.graph, *inner):
            tensors += len(graph.initializer) + len(graph.value_info)
            tensors += len(graph.input) + len(graph.output)
            check_limit("The graph", tensors, MAX_TENSORS, "tensors")
            constants = (a.t for node in graph.node for a in node.attribute if a.HasField("t"))
            for tensor in (*graph.initializer, *constants):
                if math.prod(checked_rank(tensor.name, tensor.dims)) > SMALL:
                    for data in ("raw_data", "float_data", "int32_data"):
                        tensor.ClearField(data)
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except (DecodeError, IndexError, RuntimeError, onnx.checker.ValidationError) as error:
        raise InputError(f"The ONNX file is damaged or cut short: {shown(str(error))}") from None


def _check_fields(file: File) -> None:
    """Count the fields before parsing: one of two bytes in the file can take 100 in memory."""
    content, place = file.content, 0
    if len(content) <= 2 * MAX_FIELDS:
        return
    end, kind = len(content), onnx.ModelProto.DESCRIPTOR
    outer: list[tuple[int, Any]] = []
    for count in range(MAX_FIELDS):
        while place >= end:
            if not outer:
                return
            end, kind = outer.pop()
        if count % _FIELDS_PER_REPORT == 0:
            file.report(0, 1)
        tag, place = _varint(content, place)
        if tag & 7 in _FIXED_BYTES:
            place += _FIXED_BYTES[tag & 7]
            continue
        number, place = _varint(content, place)
        if number and tag & 7 == _LENGTH_FOLLOWS:
            field = kind.fields_by_number.get(tag >> 3)
            if field and field.message_type:
                outer.append((end, kind))
                end, kind = place + number, field.message_type
            else:
                place += number
    raise InputError(f"The ONNX file has more than the limit of {MAX_FIELDS:,} fields")


def _varint(content: bytes, place: int) -> tuple[int, int]:
    """A protobuf integer (seven bits a byte, the lowest first), and the offset after it."""
    value = shift = 0
    while (byte := content[place]) > 127 and shift < 64:
        value, shift, place = value | (byte & 127) << shift, shift + 7, place + 1
    return value | byte << shift, place + 1


def _check_nodes(model: onnx.ModelProto, file_bytes: int) -> None:
    """Apply the limits to the graph as it will be once its functions are inlined."""
    check_limit("The graph", len(model.functions), MAX_NODES, "nodes")
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    @cache
    def of_function(key: tuple[str, str, str]) -> tuple[int, int, int]:
        nodes, uses, added_bytes = size(functions[key])
        return nodes, uses, added_bytes + functions[key].ByteSize()

    def size(body: onnx.GraphProto | onnx.FunctionProto) -> tuple[int, int, int]:
        """Its nodes, their uses of names and attributes, and the bytes that its calls add."""
        nodes = uses = added_bytes = 0
        for node in all_nodes(body):
            nodes, uses = nodes + 1, uses + len(node.input) + len(node.output) + len(node.attribute)
            if functions and (key := (node.domain, node.op_type, node.overload)) in functions:
                if has_graph(node):
                    raise InputError(f"{label(node)} hands a graph to a function. Inline it first")
                inner_nodes, inner_uses, inner_bytes = of_function(key)
                # Inlining may replace each use in the body by the call's largest name or attribute.
                names = map(len, (*node.input, *node.output))
                largest = max([0, *names, *(a.ByteSize() for a in node.attribute)])
                added_bytes += inner_bytes + inner_uses * largest
                nodes, uses = nodes + inner_nodes, uses + inner_uses
            check_limit("The graph", nodes, MAX_NODES, "nodes")
        return nodes, uses, added_bytes

    _, _, added_bytes = size(model.graph)
    if added_bytes > min(MAX_INLINED_BYTES, most_unpacked(file_bytes)):
        raise InputError(
            f"The graph's functions expand past the limit of {MAX_PACKING} times the file's size, "
            f"or of {MAX_INLINED_BYTES // 2**20} MB"
        )


def checked_rank(name: str, dims: Any) -> Any:
    if len(dims) > MAX_RANK:
        raise InputError(f"The tensor {shown(name)} has more than the limit of {MAX_RANK} axes")
    return dims


def all_nodes(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for item in node.attribute:
            if item.HasField("g"):
                yield from all_nodes(item.g)


def has_graph(node: onnx.NodeProto) -> bool:
    return any(item.HasField("g") or item.graphs for item in node.attribute)


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    found = (onnx.helper.get_attribute_value(a) for a in node.attribute if a.name == name)
    return next(found, default)


def given(node: onnx.NodeProto, position: int) -> str:
    """An optional input's name; empty if the node lacks it."""
    return "".join(node.input[position : position + 1])


def is_standard(node: onnx.NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def name_of(node: onnx.NodeProto) -> str:
    return next((name for name in (node.name, *node.output) if name.strip()), node.op_type)


def label(node: onnx.NodeProto) -> str:
    return f"{shown(name_of(node))} ({shown(node.op_type)[1:-1]})"


def symbols(dimension: str) -> list[list[str]]:
    """The factors of each term: exporters write sizes such as `past_length + 1`."""
    if len(dimension) > MAX_SYMBOL_LENGTH:
        raise InputError(
            f"The size {shown(dimension)} is over the limit of {MAX_SYMBOL_LENGTH} characters"
        )
    return [[factor.strip() for factor in term.split("*")] for term in dimension.split("+")]


def declared(value: onnx.ValueInfoProto) -> list[str]:
    """Each size as text. An unnamed symbolic one is named by its axis, as in `image[2]`."""
    return [
        str(d.dim_value) if d.dim_value > 0 else d.dim_param.strip("?") or f"{value.name}[{axis}]"
        for axis, d in enumerate(checked_rank(value.name, value.type.tensor_type.shape.dim))
    ]


def graph_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The inputs that are not weights."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def condition_inputs(model: onnx.ModelProto) -> list[str]:
    """The inputs that are themselves the condition of an If."""
    conditions = {given(node, 0) for node in all_nodes(model.graph) if node.op_type == "If"}
    return [value.name for value in graph_inputs(model) if value.name in conditions]


def input_symbols(model: onnx.ModelProto) -> list[str]:
    """What must be given: the inputs' symbolic sizes, and any input that is a condition."""
    conditions = set(condition_inputs(model))
    names: dict[str, None] = {}
    for value in graph_inputs(model):
        factors = (factor for size in declared(value) for term in symbols(size) for factor in term)
        if value.name in conditions:
            names[value.name] = None
        else:
            names |= dict.fromkeys(factor for factor in factors if not factor.isdecimal())
        check_limit("The graph", len(names), MAX_SYMBOLS, "symbolic sizes")
    return list(names)
