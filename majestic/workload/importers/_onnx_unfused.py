"""Attention that a graph spells out as MatMul, Softmax, MatMul, and that a runtime would fuse."""

import re
from dataclasses import replace
from itertools import product
from typing import Any

import onnx

from majestic.workload.gemm import Gemm
from majestic.workload.importers._onnx_model import given, graph_inputs, is_standard
from majestic.workload.importers._onnx_shapes import Tensors
from majestic.workload.importers._operations import FusedAttention

_KEEPS_ELEMENTS = re.compile(
    "Add|Sub|Mul|Div|Where|Max|Min|Clip|Tanh|Cast(?:Like)?|Identity|Dropout|Reshape|Transpose"
    "|(?:Uns|S)queeze|(?:Dynamic|De)?[Qq]uantizeLinear"
)
_SOFTMAX = ("Softmax", "BiasSoftmax")
_ORDERING = re.compile("(?:Less|Greater)(?:OrEqual)?")
_CACHE_NAME = re.compile("past|cache")


class UnfusedAttention:
    """Follows the nodes in order, and marks the two products in `rows` once it has met both."""

    def __init__(self, model: onnx.ModelProto, tensors: Tensors, rows: list[Gemm]) -> None:
        self._tensors, self._rows = tensors, rows
        self._scores: dict[str, tuple[int, bool]] = {}
        """For each possible score matrix: the row that made it, and whether softmax has run."""
        self._keys: dict[int, str] = {}
        self._triangular: set[str] = set()
        """Causal masks, and scores that have had one applied."""
        self._copies: dict[str, int] = {}
        """For keys and values: how often an Expand has repeated each head."""
        self._new_share = {v.name: 0.0 for v in graph_inputs(model) if _CACHE_NAME.search(v.name)}
        """For each cache: the share of it that this step has added."""

    def follow(self, node: onnx.NodeProto, *, multiplies: bool) -> None:
        if not node.output:
            return
        facts: list[dict[str, Any]] = [self._scores, self._copies, self._new_share]
        for known in facts:
            known.pop(node.output[0], None)  # From an earlier trip of a loop.
        if multiplies:
            if node.op_type in ("MatMul", "FusedMatMul", "MatMulInteger", "Einsum"):
                self._product(node)
            elif node.op_type == "Attention" and is_standard(node):
                self._complete(node)
            return
        kind, output, size = node.op_type, node.output[0], self._tensors.elements
        reads_triangle = kind != "Shape" and not self._triangular.isdisjoint(node.input)
        if reads_triangle or self._makes_triangle(node):
            self._triangular.update(node.output)
        first = given(node, 0)
        if kind == "Expand" and size(first):
            self._copies[output] = size(output) // size(first)
        if first in self._new_share and kind in ("Expand", "Split", "Gather", "Slice"):
            self._new_share |= dict.fromkeys(node.output, self._new_share[first])
        elif first in self._new_share and kind == "Concat" and size(output):
            self._new_share[output] = 1 - size(first) / size(output)
        if kind in _SOFTMAX and first in self._scores:
            self._scores[output] = self._scores[first][0], True
        elif _KEEPS_ELEMENTS.fullmatch(kind):
            for known, name in product(facts, node.input):
                if name in known and size(name) == size(output):
                    known.setdefault(output, known[name])

    def _makes_triangle(self, node: onnx.NodeProto) -> bool:
        """Trilu, or a row of positions compared with a column of them."""
        if node.op_type == "Trilu":
            return True
        size = self._tensors.elements
        return (
            bool(_ORDERING.fullmatch(node.op_type))
            and node.output[0] in self._tensors.constants
            and size(node.output[0]) > max(map(size, node.input))
        )

    def _product(self, node: onnx.NodeProto) -> None:
        a, b = node.input[:2]
        place = len(self._rows) - 1
        if not self._tensors.constants.isdisjoint((a, b)):
            return
        first, is_normalised = self._scores.get(a, (0, False))
        scores, values = self._rows[first], self._rows[place]
        same_matrix = (scores.m * scores.count, scores.n) == (values.m * values.count, values.k)
        if not (is_normalised and same_matrix and scores.op_kind == "gemm"):
            self._scores[node.output[0]] = place, False
            self._keys[place] = b
            return
        queries = self._tensors.shapes[a][-2:][0]
        self._mark({first: self._keys[first], place: b}, queries, a)

    def _complete(self, node: onnx.NodeProto) -> None:
        """PyTorch exports a fused node, but builds its mask and its cache outside it."""
        first = len(self._rows) - 2
        if self._rows[first].b_holds != "kv" and self._rows[first].unmasked_share == 1:
            queries = self._tensors.shapes[node.input[0]][-2]
            operands = {first: node.input[1], first + 1: node.input[2]}
            self._mark(operands, queries, given(node, 3))

    def _mark(self, operands: dict[int, str], queries: int, masked: str) -> None:
        """`operands` are K and V, by their rows; `masked` is a tensor that any mask has reached."""
        first = min(operands)
        keys, new_share = self._rows[first].n, self._new_share.get(operands[first])
        causal = masked in self._triangular or bool(new_share)
        mask = FusedAttention(
            batch=1,
            heads=1,
            kv_heads=1,
            queries=queries,
            keys=keys,
            key_dim=1,
            value_dim=1,
            after=0 if causal else -1,
        )
        if causal and new_share is None:
            new_share = min(queries / keys, 1.0)
        for (row, operand), half in zip(operands.items(), ("scores", "values"), strict=True):
            gemm, copies = self._rows[row], self._copies.get(operand) or 1
            group = 1 if gemm.count % copies else copies
            self._rows[row] = replace(
                gemm,
                m=gemm.m * group,
                count=gemm.count // group,
                b_holds="activations" if new_share is None else "kv",
                op_kind=half,
                unmasked_share=mask.unmasked_share,
                b_new_share=new_share or 0.0,
            )
