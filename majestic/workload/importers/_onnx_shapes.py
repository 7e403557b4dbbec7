"""The shape of each tensor in an ONNX graph, for given sizes of its inputs.

ONNX's own inference runs node by node. Where it needs a value, such as the target of a Reshape,
that is worked out from shapes and small constants, by the arithmetic in `_ARITHMETIC` alone.
"""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

Shape = tuple[int, ...]

SMALL = 256
_ARITHMETIC = re.compile(
    "Abs|Add|And|Cast(?:Like)?|Ceil|Clip|Concat|Constant(?:OfShape)?|Div|Equal|Expand|Flatten|Floor"
    "|Gather|(?:Greater|Less)(?:OrEqual)?|Identity|Max|Min|Mod|Mul|Neg|Not|Or|Pad|Pow|Range"
    "|Reciprocal|Reduce(?:Max|Min|Prod|Sum)|Reshape|Round|ScatterND|Slice|Split|Sqrt|Squeeze|Sub"
    "|Tile|Transpose|Unsqueeze|Where"
)
# ONNX Runtime's own operators whose outputs (less the statistics) are shaped as their first input.
SAME_SHAPE = re.compile(
    r"(?:Fast|Bias|Quick)?Gelu|(?:Skip)?(?:Simplified)?LayerNormalization|RotaryEmbedding"
    r"|(?:Skip)?GroupNorm|Bias(?:Add|Softmax|Dropout)|QLinear(?:Sigmoid|LeakyRelu|Softmax)"
)
# Its operators that are shaped as a standard one is: that one, and the inputs that it takes.
TWINS = {
    "FusedConv": ("Conv", (0, 1)),
    "FusedGemm": ("Gemm", (0, 1)),
    "QGemm": ("Gemm", (0, 3)),
    "FusedMatMul": ("MatMul", (0, 1)),
    "DynamicQuantizeMatMul": ("MatMul", (0, 1)),
    "MatMulIntegerToFloat": ("MatMul", (0, 1)),
    "DynamicQuantizeLSTM": ("LSTM", (0, 1, 2)),
    "QLinearAdd": ("Add", (0, 3)),
    "QLinearMul": ("Mul", (0, 3)),
    "QLinearAveragePool": ("AveragePool", (0,)),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", (0,)),
    "QuantizeLinear": ("Identity", (0,)),
    "DequantizeLinear": ("Identity", (0,)),
}


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def is_standard(node: onnx.NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def symbols(dimension: str) -> list[list[str]]:
    """The factors of each term: exporters write sizes such as `past_length + 1`."""
    return [[factor.strip() for factor in term.split("*")] for term in dimension.split("+")]


def declared(value: onnx.ValueInfoProto) -> list[str]:
    """Each size as text. One that has no name is called after its place, as in `image[2]`."""
    return [
        str(d.dim_value) if d.dim_value > 0 else d.dim_param.strip("?") or f"{value.name}[{axis}]"
        for axis, d in enumerate(value.type.tensor_type.shape.dim)
    ]


class Tensors:
    def __init__(self, model: onnx.ModelProto, sizes: Mapping[str, int]) -> None:
        self.shapes: dict[str, Shape] = {}
        self.types: dict[str, int] = {}
        self.stored_types: dict[str, int] = {}
        """Of tensors that were dequantised: the type that they came from."""
        self.constants: set[str] = set()
        self._values: dict[str, onnx.TensorProto] = {}
        self._declared: dict[str, onnx.ValueInfoProto] = {}
        self._sizes = sizes
        versions = (o.version for o in model.opset_import if o.domain in ("", "ai.onnx"))
        self._opset = min(max(versions, default=1), onnx.defs.onnx_opset_version())

    def walk(self, graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
        """Each node, once its outputs are worked out. An If gives way to its branch, if known."""
        self._declared |= {v.name: v for v in (*graph.value_info, *graph.output, *graph.input)}
        for value in graph.input:
            self._as_declared(value.name)
        for tensor in graph.initializer:
            self._hold(tensor.name, tensor)
        for node in graph.node:
            if node.op_type == "If" and node.input[0] in self._values:
                taken = numpy_helper.to_array(self._values[node.input[0]]).all()
                branch = attribute(node, "then_branch" if taken else "else_branch")
                yield from self.walk(branch)
                for inner, outer in zip(branch.output, node.output, strict=True):
                    self._work_out(helper.make_node("Identity", [inner.name], [outer]))
            else:
                self._work_out(node)
                yield node

    def _hold(self, name: str, tensor: onnx.TensorProto) -> None:
        self.shapes[name], self.types[name] = tuple(tensor.dims), tensor.data_type
        self.constants.add(name)
        if math.prod(tensor.dims) <= SMALL and tensor.data_location != tensor.EXTERNAL:
            self._values[name] = tensor

    def _as_declared(self, name: str) -> None:
        if (value := self._declared.get(name)) and value.type.tensor_type.HasField("shape"):
            with suppress(KeyError):
                self.shapes[name] = tuple(map(self._size, declared(value)))
                self.types[name] = value.type.tensor_type.elem_type

    def _size(self, text: str) -> int:
        terms = ([int(f) if f.isdecimal() else self._sizes[f] for f in t] for t in symbols(text))
        return sum(map(math.prod, terms))

    def _work_out(self, node: onnx.NodeProto) -> None:
        inputs = list(filter(None, node.input))
        # The library raises many kinds of error. Each leaves a shape unknown, which is reported.
        with suppress(Exception):
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self._hold(node.output[0], node.attribute[0].t)
            elif node.op_type in ("Shape", "Size"):
                shape = self.shapes[inputs[0]][attribute(node, "start") : attribute(node, "end")]
                value = np.array(shape if node.op_type == "Shape" else math.prod(shape), np.int64)
                self._hold(node.output[0], numpy_helper.from_array(value))
            elif is_standard(node) and onnx.defs.has(node.op_type, self._opset):
                self._infer(node, {name: self.types[name] for name in inputs})
                self._evaluate(node, inputs)
            else:
                self._infer_foreign(node)
        for name in node.output:
            if name not in self.shapes:
                self._as_declared(name)
        if inputs and self.constants.issuperset(inputs):
            self.constants.update(node.output)
        if inputs and node.op_type == "DequantizeLinear" and inputs[0] in self.types:
            self.stored_types[node.output[0]] = self.types[inputs[0]]
        elif node.op_type in ("Transpose", "Reshape") and inputs[0] in self.stored_types:
            self.stored_types[node.output[0]] = self.stored_types[inputs[0]]

    def _infer(self, node: onnx.NodeProto, types: dict[str, int]) -> None:
        found = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, self._opset),
            node,
            {
                name: helper.make_tensor_type_proto(t, self.shapes[name])
                for name, t in types.items()
            },
            {name: self._values[name] for name in types if name in self._values},
            opset_imports=[helper.make_opsetid("", self._opset)],
        )
        for name, kind in found.items():
            tensor = kind.tensor_type
            if tensor.HasField("shape") and all(d.HasField("dim_value") for d in tensor.shape.dim):
                self.shapes[name] = tuple(d.dim_value for d in tensor.shape.dim)
                self.types[name] = tensor.elem_type

    def _evaluate(self, node: onnx.NodeProto, inputs: list[str]) -> None:
        if (
            _ARITHMETIC.fullmatch(node.op_type)
            and all(name in self._values for name in inputs)
            and all(math.prod(self.shapes[name]) <= SMALL for name in node.output)
            and not any(a.t.external_data or a.HasField("sparse_tensor") for a in node.attribute)
        ):
            given = {name: numpy_helper.to_array(self._values[name]) for name in inputs}
            ends = (
                [helper.make_empty_tensor_value_info(n) for n in s] for s in (given, node.output)
            )
            graph = helper.make_graph([node], "", next(ends), next(ends))
            with np.errstate(all="ignore"):
                results = ReferenceEvaluator(graph, {"": self._opset}).run(None, given)
            for name, result in zip(node.output, results, strict=True):
                self._values[name] = numpy_helper.from_array(np.asarray(result))

    def _infer_foreign(self, node: onnx.NodeProto) -> None:
        kind, first = node.op_type, node.input[0]
        shape, output = self.shapes[first], node.output[0]
        if kind == "FusedMatMul" and min(len(self.shapes[name]) for name in node.input) > 1:
            a, b = arranged(node, "A", shape), arranged(node, "B", self.shapes[node.input[1]])
            self.shapes[output] = (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])
        elif kind in TWINS:
            standard, positions = TWINS[kind]
            inputs = [node.input[position] for position in positions]
            known = onnx.defs.get_schema(standard, self._opset).attributes
            twin = helper.make_node(standard, inputs, node.output)
            twin.attribute.extend(a for a in node.attribute if a.name in known)
            if not attribute(node, "channels_last"):
                self._infer(twin, dict.fromkeys(inputs, onnx.TensorProto.FLOAT))
        elif kind == "MatMulNBits":
            self.shapes[output] = (*shape[:-1], attribute(node, "N"))
        elif kind == "EmbedLayerNormalization":
            self.shapes[output] = (*shape, self.shapes[node.input[2]][1])
        elif SAME_SHAPE.fullmatch(kind) or (kind.endswith("Attention") and len(shape) == 3):
            self.shapes |= dict.fromkeys(filter(None, node.output[:1] + node.output[3:4]), shape)
        quantised = kind == "QuantizeLinear" or kind.startswith(("QLinear", "QGemm"))
        floating = onnx.TensorProto.FLOAT
        usual = (
            self.types[first] if self.types[first] in (floating, onnx.TensorProto.FLOAT16) else 0
        )
        self.types |= dict.fromkeys(
            node.output, onnx.TensorProto.UINT8 if quantised else usual or floating
        )


def arranged(node: onnx.NodeProto, operand: str, shape: Shape) -> Shape:
    """Operand A or B as it is multiplied: FusedMatMul may move its axes first."""
    if node.op_type != "FusedMatMul" or len(shape) < 2:
        return shape
    if attribute(node, f"transBatch{operand}"):
        shape = (*shape[1:-1], shape[0], shape[-1])
    return (*shape[:-2], shape[-1], shape[-2]) if attribute(node, f"trans{operand}") else shape
