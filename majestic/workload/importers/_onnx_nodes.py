"""From an ONNX model's nodes to GEMMs."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from majestic._checks import InputError, shown
from majestic._dtypes import named
from majestic._tables import MAX_ROWS
from majestic.workload._conv import conv_sizes
from majestic.workload.gemm import Gemm
from majestic.workload.importers import _onnx_shapes as shapes
from majestic.workload.importers._onnx_shapes import Shape, Tensors, attribute

# The standard operator that each counts as, and the positions of its A and B.
_COUNTED: dict[str, tuple[str, tuple[int, ...]]] = {
    name: (name, (0, 1)) for name in ["MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose"]
}
_COUNTED |= dict.fromkeys(("LSTM", "GRU", "RNN"), ("LSTM", (0, 1)))
_COUNTED |= {"MatMulInteger": ("MatMul", (0, 1)), "QLinearMatMul": ("MatMul", (0, 3))}
_COUNTED |= {"ConvInteger": ("Conv", (0, 1)), "QLinearConv": ("Conv", (0, 3))}
_COUNTED |= {"MatMulNBits": ("MatMulNBits", (0, 1))}
_COUNTED |= {name: twin for name, twin in shapes.TWINS.items() if twin[0] in _COUNTED}
_MULTIPLIES = re.compile("MatMul|Gemm|Conv(?!ert)|Attention|Einsum|LSTM|GRU|RNN")

_Sizes = tuple[int, int, int, int]


def parsed(content: bytes) -> onnx.ModelProto:
    """From bytes, so that the library has no folder in which to look for external data."""
    try:
        model = onnx.load_model_from_string(content)
        for tensor in model.graph.initializer:
            if math.prod(tensor.dims) > shapes.SMALL:
                tensor.ClearField("raw_data")
        functions = {(f.domain, f.name): f for f in model.functions}

        @cache
        def size(domain: str, name: str) -> int:
            function = functions.get((domain, name))
            return 1 + sum(size(n.domain, n.op_type) for n in _all(function)) if function else 1

        if sum(size(node.domain, node.op_type) for node in _all(model.graph)) > MAX_ROWS:
            raise InputError(f"The graph has more than the limit of {MAX_ROWS:,} nodes")
        return onnx.inliner.inline_local_functions(model) if functions else model
    except (DecodeError, RuntimeError, onnx.checker.ValidationError) as error:
        raise InputError(f"The ONNX file is damaged or cut short: {shown(str(error))}") from None


def input_symbols(model: onnx.ModelProto) -> list[str]:
    weights = {tensor.name for tensor in model.graph.initializer}
    sizes = (d for v in model.graph.input if v.name not in weights for d in shapes.declared(v))
    factors = (factor for size in sizes for term in shapes.symbols(size) for factor in term)
    return list(dict.fromkeys(factor for factor in factors if not factor.isdecimal()))


def gemms(model: onnx.ModelProto, sizes: Mapping[str, int]) -> tuple[list[Gemm], list[str]]:
    """The GEMMs, and a description of each node that may multiply and cannot be counted."""
    tensors, found, missed = Tensors(model, sizes), list[Gemm](), list[str]()
    for node in tensors.walk(model.graph):
        inside = (n for a in node.attribute for n in _all(a.g) if _may_multiply(n))
        missed += [f"{_label(n)} inside a {shown(node.op_type)}" for n in inside]
        if node.op_type == "Reshape":
            _check_reshape(node, tensors)
        if node.op_type == "Einsum" and len(node.input) == 1:
            continue
        if node.op_type in _COUNTED and not attribute(node, "channels_last"):
            try:
                found += _lowered(node, tensors)
            except InputError:
                raise
            except (ArithmeticError, LookupError, TypeError, ValueError):
                missed.append(f"{_label(node)}, whose shapes are not known")
        elif _may_multiply(node):
            missed.append(_label(node))
    return found, missed


def _check_reshape(node: onnx.NodeProto, tensors: Tensors) -> None:
    """An exporter may call a size symbolic and still write the example's into the graph."""
    before, after = (tensors.shapes.get(names[0]) for names in (node.input, node.output))
    if before and after and math.prod(before) != math.prod(after):
        raise InputError(
            f"The graph cannot run with these sizes: {_label(node)} turns {list(before)} into "
            f"{list(after)}. Give the sizes that it was exported with"
        )


def _all(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for item in node.attribute:
            yield from _all(item.g)


def _may_multiply(node: onnx.NodeProto) -> bool:
    """An operator that is not known may."""
    kind = node.op_type
    known = onnx.defs.has(kind) or kind in shapes.TWINS or shapes.SAME_SHAPE.fullmatch(kind)
    return bool(_MULTIPLIES.search(kind)) or not (known or kind == "EmbedLayerNormalization")


def _name(node: onnx.NodeProto) -> str:
    return next((name for name in (node.name, *node.output) if name.strip()), node.op_type)


def _label(node: onnx.NodeProto) -> str:
    return f"{shown(_name(node))} ({shown(node.op_type)[1:-1]})"


def _lowered(node: onnx.NodeProto, tensors: Tensors) -> list[Gemm]:
    kind, positions = _COUNTED[node.op_type]
    names = [node.input[position] for position in positions[:2]]
    a = shapes.arranged(node, "A", tensors.shapes[names[0]])
    b = shapes.arranged(node, "B", tensors.shapes[names[1]])
    stored = (tensors.stored_types.get(name, tensors.types[name]) for name in names)
    type_a, type_b = (named(onnx.TensorProto.DataType.Name(dtype)) for dtype in stored)
    parts: list[tuple[str, _Sizes, int]]
    if kind == "LSTM":
        steps, batch = a[1::-1] if attribute(node, "layout") else a[:2]
        hidden = attribute(node, "hidden_size") or tensors.shapes[node.input[2]][2]
        gates = b[1] * b[2] // a[2]
        parts = [
            (" input", (steps * batch, a[2], gates, b[0]), 1),
            (" recurrence", (batch, hidden, gates, b[0]), steps),
        ]
    else:
        parts = [("", _sizes(kind, node, a, b, tensors), 1)]
    if kind == "MatMulNBits":
        type_b = "INT4" if attribute(node, "bits", 4) <= 4 else "INT8"
    weights = names[1] in tensors.constants or len(b) <= 2 or kind not in ("MatMul", "Einsum")
    b_holds = "weights" if weights else "activations"
    return [
        Gemm(_name(node) + suffix, *sizes, repeat, type_a, type_b, b_holds)
        for suffix, sizes, repeat in parts
        if 0 not in (*sizes, repeat)
    ]


def _sizes(kind: str, node: onnx.NodeProto, a: Shape, b: Shape, tensors: Tensors) -> _Sizes:
    if kind in ("Conv", "ConvTranspose"):
        transposed = kind == "ConvTranspose"
        batch, _, *sides = a if transposed else tensors.shapes[node.output[0]]
        groups = attribute(node, "group", 1)
        return conv_sizes(batch * math.prod(sides), b, groups, transposed=transposed)
    if kind == "MatMulNBits":
        return math.prod(a[:-1]), attribute(node, "K"), attribute(node, "N"), 1
    if kind == "Gemm":
        left = "km" if attribute(node, "transA") else "mk"
        equation = f"{left},{'nk' if attribute(node, 'transB') else 'kn'}"
    elif kind == "MatMul":
        equation = f"{'...mk' if len(a) > 1 else 'k'},{'...kn' if len(b) > 1 else 'k'}"
    else:
        equation = attribute(node, "equation").decode().replace(" ", "")
    return _contraction(equation, a, b)


def _contraction(equation: str, a: Shape, b: Shape) -> _Sizes:
    """An index of one operand goes to m or n; one of both to k if summed, or else to count."""
    operands, arrow, output = equation.partition("->")
    term_a, term_b = operands.split(",")
    left, right = _indices(term_a, a), _indices(term_b, b)
    sizes = {"m": 1, "k": 1, "n": 1, "count": 1}
    for index in left | right:
        in_a, in_b = left.get(index, 1), right.get(index, 1)
        if 1 in (in_a, in_b):
            sizes["m" if in_b == 1 else "n"] *= in_a * in_b
        elif in_a != in_b:
            raise ValueError(index)
        else:
            kept = index in output if isinstance(index, str) else not arrow or "..." in output
            sizes["count" if kept else "k"] *= in_a
    return sizes["m"], sizes["k"], sizes["n"], sizes["count"]


def _indices(term: str, shape: Shape) -> dict[Any, int]:
    """An ellipsis stands for axes numbered from its right, as they broadcast."""
    before, dots, after = term.partition("...")
    spread = range(len(before) + len(after) - len(shape), 0) if dots else ()
    return dict(zip([*before, *spread, *after], shape, strict=True))
