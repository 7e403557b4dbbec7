"""From an ONNX model's nodes to GEMMs."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import onnx

from majestic.core.checks import InputError, shown
from majestic.workload._conv import conv_sizes
from majestic.workload.gemm import Gemm
from majestic.workload.importers import _onnx_fused, _onnx_runtime
from majestic.workload.importers._file import File, listed
from majestic.workload.importers._onnx_flow import Walk, inner_products, steering_inputs
from majestic.workload.importers._onnx_model import (
    Shape,
    attribute,
    condition_inputs,
    given,
    label,
    name_of,
)
from majestic.workload.importers._onnx_operands import OperandReader
from majestic.workload.importers._onnx_shapes import Tensors
from majestic.workload.importers._onnx_unfused import UnfusedAttention
from majestic.workload.importers._operations import (
    held_elements,
    matrices_held,
    routed,
    with_b_share,
)

# For each operator that is counted: the standard one that it acts as, and its A's and B's inputs.
_COUNTED: dict[str, tuple[str, tuple[int, ...]]] = {
    name: (name, (0, 1)) for name in ["MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose"]
}
_COUNTED |= dict.fromkeys(("LSTM", "GRU", "RNN"), ("LSTM", (0, 1)))
_COUNTED |= dict.fromkeys(("MatMulInteger", *_onnx_runtime.TRANSPOSING), ("MatMul", (0, 1)))
_COUNTED |= dict.fromkeys(("ConvInteger", "DeformConv"), ("Conv", (0, 1)))
_COUNTED |= {"QLinearMatMul": ("MatMul", (0, 3)), "QLinearConv": ("Conv", (0, 3))}
_COUNTED |= {name: op for name, op in _onnx_runtime.EQUIVALENTS.items() if op[0] in _COUNTED}
_MIXTURE_TYPES = {b"fp4": "MXFP4", b"wfp4afp8": "MXFP4", b"nvfp4": "NVFP4", b"fp8": "FP8"}
_UNKNOWN_BRANCH = " inside an If whose condition is not known"
_UNKNOWN_TRIPS = " in the trips of a loop that cannot be followed"
_OWN_LAYOUT = " that need the file from before ONNX Runtime's layout optimisation"

_Sizes = tuple[int, int, int, int]
_Row = tuple[Gemm, str]
"""A GEMM, and the tensor that is its B."""


class Lowering:
    """One walk of a graph, at given sizes."""

    def __init__(self, model: onnx.ModelProto, sizes: Mapping[str, int], file: File) -> None:
        self.tensors = Tensors(model, sizes)
        self.operands = OperandReader(self.tensors)
        self.lacking: dict[str, None] = {}
        """The lengths that depend on the data, and without which a node cannot be counted."""
        self._missed: dict[str, dict[Hashable, onnx.NodeProto]] = defaultdict(dict)
        self._rows: list[Gemm] = []
        self._weights: list[str | None] = []
        unfused = UnfusedAttention(model, self.tensors, self._rows)
        self._walk = Walk(self.tensors, model.graph, file)
        for name in sizes.keys() & {*condition_inputs(model), *steering_inputs(model)}:
            self.tensors.set_input(name, sizes[name])
        for node in self._walk.nodes(model.graph):
            self.operands.follow(node)
            before = len(self._rows)
            self._take(node)
            unfused.follow(node, multiplies=len(self._rows) > before)

    @property
    def uncounted(self) -> list[str]:
        phrases = []
        for why, by_name in self._missed.items():
            nodes = list(by_name.values())
            kinds = listed(dict.fromkeys(shown(node.op_type)[1:-1] for node in nodes))
            others = f" and {len(nodes) - 1:,} more" if len(nodes) > 1 else ""
            phrases.append(f"the {kinds} nodes{why} ({shown(name_of(nodes[0]))}{others})")
        return phrases

    def gemms(self) -> Iterator[Gemm]:
        """Nodes that share weights hold them once, and become one row if they are alike."""
        alike: dict[tuple[Hashable, Gemm | None], list[Gemm]] = defaultdict(list)
        for place, (gemm, weights) in enumerate(zip(self._rows, self._weights, strict=True)):
            if weights:
                alike[(weights, held_elements(gemm)), replace(gemm, name="alike")].append(gemm)
            else:
                alike[place, None].append(gemm)
        users = Counter(held for held, _ in alike)
        for (held, _), (gemm, *others) in alike.items():
            yield with_b_share(_repeated(gemm, 1 + len(others)), 1 / users[held])

    def _take(self, node: onnx.NodeProto) -> None:
        if inside := inner_products(node):
            self._miss(_UNKNOWN_BRANCH if node.op_type == "If" else _UNKNOWN_TRIPS, inside)
        if node.op_type == "Reshape":
            _check_reshape(node, self.tensors)
        if not _onnx_runtime.may_multiply(node):
            return
        try:
            rows = list(self._lowered(node))
        except InputError:
            raise
        except (ArithmeticError, LookupError, TypeError, ValueError):
            unknown = [name for name in node.input if name and name not in self.tensors.shapes]
            if _onnx_runtime.has_own_layout(node):
                self._miss(_OWN_LAYOUT, [node])
            else:
                self._miss(" whose shapes are not known" if unknown else "", [node])
            self.lacking |= dict.fromkeys(filter(None, map(self.tensors.lacking.get, unknown)))
            return
        for gemm, b in rows:
            self._rows.append(_repeated(gemm, self._walk.repeat))
            self._weights.append(self.operands.source(b))

    def _miss(self, why: str, nodes: list[onnx.NodeProto]) -> None:
        """A node is named once, however many trips of a loop meet it."""
        self._missed[why] |= {(name_of(node), given(node, 0)): node for node in nodes}

    def _lowered(self, node: onnx.NodeProto) -> Iterator[_Row]:
        kind, shapes = node.op_type, self.tensors.shapes
        if kind in _onnx_fused.FUSED:
            return self._attention(node)
        if kind in _onnx_runtime.MIXTURES:
            return self._mixture(node)
        if kind == "GroupedMatMul":
            a, b, choices = node.input[:3]
            tokens, k = shapes[a]
            experts, *matrix = shapes[b]
            _, per_token = shapes[choices]
            rows = self._row(node, (tokens, k, math.prod(matrix) // k, 1), a, b)
            return ((routed(gemm, experts, per_token), name) for gemm, name in rows)
        if kind in _onnx_runtime.PACKED:
            *rows_of_a, k = shapes[node.input[0]]
            sizes = math.prod(rows_of_a), k, _onnx_runtime.packed_columns(node, shapes), 1
            dtype = _onnx_runtime.PACKED[kind] or self.operands.integer(attribute(node, "bits", 4))
            return self._row(node, sizes, node.input[0], node.input[1], type_b=dtype)
        if _onnx_runtime.has_own_layout(node):
            raise LookupError(kind)
        kind, positions = _COUNTED[kind]
        a, b = (node.input[position] for position in positions[:2])
        return self._recurrent(node) if kind == "LSTM" else self._product(kind, node, a, b)

    def _row(
        self, node: onnx.NodeProto, sizes: _Sizes, a: str, b: str, part: str = "", **fields: Any
    ) -> Iterator[_Row]:
        fields = {"type_a": self.operands.type(a), "type_b": self.operands.type(b)} | fields
        if 0 not in (*sizes, fields.get("repeat")):
            m, k, n, count = sizes
            yield Gemm(f"{name_of(node)} {part}", m=m, k=k, n=n, count=count, **fields), b

    def _product(self, kind: str, node: onnx.NodeProto, a: str, b: str) -> Iterator[_Row]:
        shapes, constants = self.tensors.shapes, self.tensors.constants
        left, right = (
            _onnx_runtime.arranged(node, "A", shapes[a]),
            _onnx_runtime.arranged(node, "B", shapes[b]),
        )
        if kind in ("Conv", "ConvTranspose"):
            transposed = kind == "ConvTranspose"
            batch, _, *sides = left if transposed else shapes[node.output[0]]
            places, groups = batch * math.prod(sides), attribute(node, "group", 1)
            return self._row(node, conv_sizes(places, right, groups, transposed=transposed), a, b)
        m, k, n, count = _contraction(_equation(node, left, right), left, right)
        if a in constants and b not in constants:
            return self._row(node, (n, k, m, count), b, a)  # Weights on the left.
        if picked := self.operands.picked_elements(b):
            return self._row(node, (m, k, n, count), a, b, b_matrices=picked / (k * n))
        b_holds = "weights" if b in constants or len(right) <= 2 else "activations"
        return self._row(node, (m, k, n, count), a, b, b_holds=b_holds)

    def _recurrent(self, node: onnx.NodeProto) -> Iterator[_Row]:
        x, w, r = node.input[:3]
        a, b = self.tensors.shapes[x], self.tensors.shapes[w]
        steps, batch = a[:2]
        if attribute(node, "layout"):
            steps, batch = batch, steps
        hidden = attribute(node, "hidden_size") or self.tensors.shapes[r][2]
        gates, directions = b[1] * b[2] // a[2], b[0]
        yield from self._row(node, (steps * batch, a[2], gates, directions), x, w, "input")
        sizes = batch, hidden, gates, directions
        yield from self._row(node, sizes, x, r, "recurrence", repeat=steps, b_matrices=directions)

    def _attention(self, node: onnx.NodeProto) -> Iterator[_Row]:
        shapes, first = self.tensors.shapes, node.input[0]
        grouped = node.op_type == "GroupQueryAttention"
        total_keys = self.tensors.number(given(node, 6)) if grouped else None
        each = _onnx_fused.attention(node, shapes, total_keys)
        type_a = type_b = self.operands.type(first)
        if _onnx_fused.projects(node):
            k, n = shapes[weights := node.input[1]]
            yield from self._row(node, (each.batch * each.queries, k, n, 1), first, weights, "qkv")
            type_a = type_b = self.operands.type(node.output[0])
        elif grouped and given(node, 3):
            bits = attribute(node, "kv_cache_bit_width", 8)
            if 0 < bits < 8:
                type_b = self.operands.integer(bits)
            else:
                type_b = self.operands.type(node.input[3])
        for gemm in each.gemms(name_of(node), type_a, type_b):
            yield gemm, ""

    def _mixture(self, node: onnx.NodeProto) -> Iterator[_Row]:
        shapes, x = self.tensors.shapes, node.input[0]
        *tokens, hidden = shapes[x]
        for number, position in enumerate(_onnx_runtime.MIXTURES[node.op_type], start=1):
            if not (weights := given(node, position)):
                continue
            experts, *matrix = shapes[weights]
            elements, fields = math.prod(matrix), {}
            if node.op_type == "QMoE":
                bits = attribute(node, "expert_weight_bits", 4)
                bits = attribute(node, f"fc{number}_expert_weight_bits", bits)
                dtype = _MIXTURE_TYPES.get(attribute(node, "quant_type"))
                if dtype:
                    bits = 8 if dtype == "FP8" else 4
                elements = elements * 8 // bits
                fields["type_b"] = dtype or self.operands.integer(bits)
            # From the number of elements, as versions of ONNX Runtime order the axes differently.
            k, n = (elements // hidden, hidden) if number == 2 else (hidden, elements // hidden)
            sizes = math.prod(tokens), k, n, 1
            for gemm, b in self._row(node, sizes, x, weights, f"fc{number}", **fields):
                yield routed(gemm, experts, attribute(node, "k", 1)), b


def _repeated(gemm: Gemm, times: int) -> Gemm:
    """The row run several times, with the same B."""
    if times == 1:
        return gemm
    return replace(gemm, repeat=gemm.repeat * times, b_matrices=matrices_held(gemm))


def _check_reshape(node: onnx.NodeProto, tensors: Tensors) -> None:
    """An exporter may declare a size symbolic, yet write its example's value into a Reshape."""
    before, after = (tensors.shapes.get(names[0]) for names in (node.input, node.output))
    if before and after and math.prod(before) != math.prod(after):
        raise InputError(
            f"The graph cannot run with these sizes: {label(node)} turns {list(before)} into "
            f"{list(after)}. Give the sizes that it was exported with"
        )


def _equation(node: onnx.NodeProto, a: Shape, b: Shape) -> str:
    if node.op_type == "Einsum":
        return str(attribute(node, "equation").decode().replace(" ", ""))
    left = "...mk" if len(a) > 1 else "k"
    right = "...kn" if len(b) > 1 else "k"
    return f"{left},{right}"


def _contraction(equation: str, a: Shape, b: Shape) -> _Sizes:
    """An index in one operand adds to m or n. One in both adds to k if summed, or else to count."""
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
