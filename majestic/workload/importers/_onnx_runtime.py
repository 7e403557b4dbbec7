"""The outputs of ONNX Runtime's own operators, which ONNX's inference does not know."""

import re
from collections.abc import Mapping

import numpy as np
import onnx

from majestic.workload.importers import _onnx_fused
from majestic.workload.importers._onnx_model import Shape, attribute

# Operators whose outputs, apart from any statistics, have the shape of their first input.
_SAME_SHAPE = re.compile(
    r"(?:Fast|Bias|Quick)?Gelu|(?:Skip)?(?:Simplified)?LayerNormalization|M?RotaryEmbedding"
    r"|(?:Skip)?GroupNorm|Bias(?:Add|Softmax|Dropout)|QLinear(?:Sigmoid|LeakyRelu|Softmax)"
    r"|Memcpy(?:From|To)Host"
)
_MULTIPLIES = re.compile("MatMul|Gemm|Conv(?!ert)|Attention|Einsum|LSTM|GRU|RNN")
_EMBEDDING = ("EmbedLayerNormalization", "QEmbedLayerNormalization")
_RESHAPING = (*_EMBEDDING, "GatherBlockQuantized", "BiasSplitGelu", "QLinearConcat")
# Operators that are shaped as a standard one: its name, and the positions of its inputs.
EQUIVALENTS = {
    "FusedConv": ("Conv", (0, 1)),
    "FusedGemm": ("Gemm", (0, 1)),
    "GemmFloat8": ("Gemm", (0, 1)),
    "QGemm": ("Gemm", (0, 3)),
    "DynamicQuantizeMatMul": ("MatMul", (0, 1)),
    "MatMulIntegerToFloat": ("MatMul", (0, 1)),
    "MatMulInteger16": ("MatMul", (0, 1)),
    "GemmFastGelu": ("MatMul", (0, 1)),
    "DynamicQuantizeLSTM": ("LSTM", (0, 1, 2)),
    "QLinearAdd": ("Add", (0, 3)),
    "QLinearMul": ("Mul", (0, 3)),
    "QLinearWhere": ("Sum", (0, 1, 4)),  # It broadcasts alike, and takes one type for all.
    "QLinearAveragePool": ("AveragePool", (0,)),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", (0,)),
    "QuantizeLinear": ("Identity", (0,)),
    "DequantizeLinear": ("Identity", (0,)),
}
TRANSPOSING = ("FusedMatMul", "FusedMatMulActivation", "TransposeMatMul")
PACKED = {
    "MatMulNBits": None,
    "MatMulBnb4": "INT4",
    "MatMulBlockQuantizedFp4Weight": "NVFP4",
    "MatMulBlockQuantizedFp8Weight": "FP8",
}
"""Products by packed weights, and their type unless an attribute gives their bits."""
MIXTURES = {"MoE": (2, 4, 6), "QMoE": (2, 5, 8)}
"""The positions of the experts' matrices: up, down, and a second one up."""


def may_multiply(node: onnx.NodeProto) -> bool:
    """Whether the node may multiply matrices. An unknown operator may."""
    kind = node.op_type
    if _MULTIPLIES.search(kind):
        return kind != "Einsum" or len(node.input) > 1
    is_known = _SAME_SHAPE.fullmatch(kind) or kind in _RESHAPING or kind in EQUIVALENTS
    return not (is_known or onnx.defs.has(kind))


def has_own_layout(node: onnx.NodeProto) -> bool:
    """Whether ONNX Runtime has reordered the node's axes to suit one processor."""
    return node.domain.endswith(("nchwc", "nhwc")) or bool(attribute(node, "channels_last"))


def output_shapes(
    node: onnx.NodeProto, shapes: Mapping[str, Shape], types: Mapping[str, int]
) -> list[Shape | None]:
    kind, shape = node.op_type, shapes[node.input[0]]
    if kind in TRANSPOSING:
        a, b = arranged(node, "A", shape), arranged(node, "B", shapes[node.input[1]])
        columns = b[-1:] if len(b) > 1 else ()
        return [(*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *columns)]
    if kind in PACKED:
        return [(*shape[:-1], packed_columns(node, shapes))]
    if kind in _onnx_fused.FUSED:
        return list(_onnx_fused.output_shapes(node, shapes))
    if kind in _EMBEDDING:
        embedded = (*shape, shapes[node.input[2]][1])
        return [embedded, shape[:1], embedded]
    if kind == "QLinearConcat":
        parts = [shapes[name] for name in node.input[2::3]]
        axis = attribute(node, "axis") % len(parts[0])
        return [(*parts[0][:axis], sum(part[axis] for part in parts), *parts[0][axis + 1 :])]
    if kind == "BiasSplitGelu":
        return [(*shape[:-1], shape[-1] // 2)]
    if kind == "GatherBlockQuantized":
        axis = attribute(node, "gather_axis", 0) % len(shape)
        if types[node.input[0]] == onnx.TensorProto.UINT8:
            shape = (*shape[:-1], shape[-1] * 8 // attribute(node, "bits", 4))
        return [(*shape[:axis], *shapes[node.input[1]], *shape[axis + 1 :])]
    if _SAME_SHAPE.fullmatch(kind):
        return [shape, None, None, shape]
    # Other kinds of attention are not counted, but what follows them can be.
    return [shape] if kind in MIXTURES or (kind.endswith("Attention") and len(shape) == 3) else []


def output_type(node: onnx.NodeProto, types: Mapping[str, int]) -> int:
    """The type of the first floating-point input, which for integer operands is their scale."""
    proto = onnx.TensorProto
    if node.op_type == "QuantizeLinear" or node.op_type.startswith(("QLinear", "QGemm")):
        given = [types.get(name) for name in node.input]
        # The last is the output's zero point; in a QLinearConcat, an input's of the same type.
        return proto.INT8 if given[-1] == proto.INT8 else proto.UINT8
    floating = (proto.FLOAT, proto.FLOAT16, proto.BFLOAT16)
    return next((types[name] for name in node.input if types.get(name) in floating), proto.FLOAT)


def packed_columns(node: onnx.NodeProto, shapes: Mapping[str, Shape]) -> int:
    if attribute(node, "transB", 1):
        return int(attribute(node, "N") or shapes[node.input[1]][0])
    return int(attribute(node, "K"))


def arranged(node: onnx.NodeProto, operand: str, shape: Shape) -> Shape:
    """Operand A or B as it is multiplied: Gemm and FusedMatMul may move its axes first."""
    if len(shape) < 2:
        return shape
    if attribute(node, f"transBatch{operand}"):
        shape = (*shape[1:-1], shape[0], shape[-1])
    return (*shape[:-2], shape[-1], shape[-2]) if attribute(node, f"trans{operand}") else shape
