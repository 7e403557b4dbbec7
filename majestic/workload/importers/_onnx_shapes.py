"""The shape of each tensor in an ONNX graph, for given sizes of its inputs.

ONNX's own inference runs node by node. Where it needs a value, such as the target of a Reshape,
that is worked out from shapes and small constants, by the arithmetic in `ARITHMETIC` alone.
"""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from majestic.core.checks import InputError
from majestic.workload.importers import _onnx_runtime
from majestic.workload.importers._onnx_lists import TensorList, list_made_by
from majestic.workload.importers._onnx_model import (
    MAX_RANK,
    SMALL,
    Shape,
    attribute,
    checked_rank,
    declared,
    given,
    has_graph,
    is_standard,
    symbols,
)

ARITHMETIC = re.compile(
    "Abs|Add|And|Cast(?:Like)?|Ceil|Clip|Concat|Constant(?:OfShape)?|Div|Equal|Expand|Flatten|Floor"
    "|Gather|(?:Greater|Less)(?:OrEqual)?|Identity|Max|Min|Mod|Mul|Neg|Not|Or|Pad|Pow|Range"
    "|Reciprocal|Reduce(?:Max|Min|Prod|Sum)|Reshape|Round|ScatterND|Slice|Split|Sqrt|Squeeze|Sub"
    "|Tile|Transpose|Unsqueeze|Where"
)
_MOST_VALUE_BYTES = 16 * SMALL
# The input whose length is the rank of the output.
_SHAPE_INPUT = {"Reshape": 1, "Expand": 1, "ConstantOfShape": 0, "Unsqueeze": 1, "Col2Im": 1}
_SIZED_BY_DATA = re.compile("Range|NonZero|Compress|Unique|NonMaxSuppression|TopK")
# Optimum writes this for a mask over the past and the new tokens, however many those are.
_ONE_MORE = re.compile(r"(past_\w+) \+ 1")


class Tensors:
    def __init__(self, model: onnx.ModelProto, sizes: Mapping[str, int]) -> None:
        self.shapes: dict[str, Shape] = {}
        self.types: dict[str, int] = {}
        self.lists: dict[str, TensorList] = {}
        self.constants: set[str] = set()
        """The tensors that do not depend on the values of the graph's inputs."""
        self.lacking: dict[str, str] = {}
        """For each tensor of unknown shape, the data-dependent length that the user can give."""
        self.lengths: set[str] = set()
        """The names of all lengths that depend on the data."""
        self._values: dict[str, onnx.TensorProto] = {}
        self._declared: dict[str, onnx.ValueInfoProto] = {}
        self._sizes = sizes
        versions = (o.version for o in model.opset_import if o.domain in ("", "ai.onnx"))
        self._opset = min(max(versions, default=1), onnx.defs.onnx_opset_version())
        self._imports = [helper.make_opsetid("", self._opset)]
        self.enter(model.graph)
        for value in model.graph.input:
            self._as_declared(value.name)

    def enter(self, graph: onnx.GraphProto) -> None:
        """Take in what a graph, a branch or a loop's body declares, and its weights."""
        self._declared |= {v.name: v for v in (*graph.value_info, *graph.output, *graph.input)}
        for tensor in graph.initializer:
            self._hold(tensor.name, tensor)

    def set_value(self, name: str, value: np.ndarray[Any, Any]) -> None:
        """A value that is known, but that does not make weights of what it is used to pick."""
        self._hold(name, numpy_helper.from_array(value))
        self.constants.discard(name)

    def set_input(self, name: str, number: int) -> None:
        """The value that the user gives to an input of one integer."""
        is_integer = self.types.get(name) in (onnx.TensorProto.INT64, onnx.TensorProto.INT32)
        dtype = helper.tensor_dtype_to_np_dtype(self.types[name]) if is_integer else bool
        axes = len(self.shapes.get(name, ()))
        self.set_value(name, np.full([1] * axes, number).astype(dtype))

    def make_variable(self, name: str) -> None:
        """Keep only its shape and type."""
        self._values.pop(name, None)
        self.constants.discard(name)

    def set_stack(self, name: str, part: str, *, axis: int, length: int) -> None:
        """`name` is `length` tensors like `part`, along a new axis."""
        self._forget(name)
        if part in self.shapes and part in self.types:
            shape = list(self.shapes[part])
            shape.insert(axis % (len(shape) + 1), length)
            self.shapes[name] = tuple(checked_rank(name, shape))
            self.types[name] = self.types[part]

    def elements(self, name: str) -> int:
        """Zero where the shape is not known."""
        return math.prod(self.shapes.get(name, [0]))

    def number(self, name: str) -> int | None:
        """The value of a tensor of one element, where it is known."""
        with suppress(KeyError, OverflowError, TypeError, ValueError):
            return int(numpy_helper.to_array(self._values[name]).item())
        return None

    def _forget(self, name: str) -> None:
        """A loop's body makes its tensors anew on each trip."""
        self.shapes.pop(name, None)
        self.lists.pop(name, None)
        self.make_variable(name)

    def _hold(self, name: str, tensor: onnx.TensorProto) -> None:
        self.shapes[name] = tuple(checked_rank(name, tensor.dims))
        self.types[name] = tensor.data_type
        self.constants.add(name)
        is_small = math.prod(tensor.dims) <= SMALL and tensor.ByteSize() <= _MOST_VALUE_BYTES
        if is_small and tensor.data_location != tensor.EXTERNAL:
            self._values[name] = tensor

    def _as_declared(self, name: str) -> None:
        if not (value := self._declared.pop(name, None)):
            return
        if value.type.tensor_type.elem_type:
            self.types[name] = value.type.tensor_type.elem_type
        if value.type.tensor_type.HasField("shape"):
            sizes = declared(value)
            with suppress(KeyError, InputError):
                self.shapes[name] = tuple(map(self._size, sizes))

    def _size(self, text: str) -> int:
        if past := _ONE_MORE.fullmatch(text):
            new = past[1].removeprefix("past_")
            text = f"{past[1]} + {new}" if new in self._sizes else text
        return sum(math.prod(map(self._factor, term)) for term in symbols(text))

    def _factor(self, text: str) -> int:
        return int(text) if text.isdecimal() else self._sizes[text]

    def work_out(self, node: onnx.NodeProto) -> None:
        """Infer the node's outputs."""
        for name in node.output:
            self._forget(name)
        inputs = list(filter(None, node.input))
        self._check_promised_rank(node)
        # The library raises many kinds of error. Each leaves a shape unknown, which is reported.
        with suppress(Exception):
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self._hold(node.output[0], node.attribute[0].t)
            elif node.op_type in ("Shape", "Size"):
                self.types[node.output[0]] = onnx.TensorProto.INT64
                shape = self.shapes[inputs[0]][attribute(node, "start") : attribute(node, "end")]
                value = np.array(shape if node.op_type == "Shape" else math.prod(shape), np.int64)
                self._hold(node.output[0], numpy_helper.from_array(value))
            elif made := list_made_by(node, self.lists, self.shapes, self.types):
                self.lists[node.output[0]] = made
            elif node.op_type == "ConcatFromSequence":
                parts = self.lists[inputs[0]]
                if joined := parts.joined_shape(node):
                    self.shapes[node.output[0]] = joined
                    self.types[node.output[0]] = parts.dtype
            elif is_standard(node) and onnx.defs.has(node.op_type, self._opset):
                self._infer(node, {name: self.types[name] for name in inputs})
                self._evaluate(node, inputs)
            else:
                self._infer_foreign(node)
        lacking = next((self.lacking[name] for name in inputs if name in self.lacking), None)
        for name in filter(None, node.output):
            if name not in self.shapes:
                self._as_declared(name)
            if name in self.shapes:
                checked_rank(name, self.shapes[name])
                self.lacking.pop(name, None)
            # A tensor that is small enough may be the shape of another.
            if lacking and name not in self._values and self.elements(name) <= MAX_RANK:
                self.lacking[name] = lacking
        # An If or a loop also reads tensors that are not among its inputs.
        reads_constants = inputs and self.constants.issuperset(inputs) and not has_graph(node)
        if node.op_type == "Constant" or reads_constants:
            self.constants.update(node.output)

    def _check_promised_rank(self, node: onnx.NodeProto) -> None:
        """Refuse an output with too many axes now, as inference would allocate them all."""
        if node.op_type in _SHAPE_INPUT and node.output:
            length = self.elements(given(node, _SHAPE_INPUT[node.op_type]))
            checked_rank(node.output[0], range(min(length, MAX_RANK + 1)))

    def _infer(self, node: onnx.NodeProto, types: dict[str, int]) -> None:
        if attribute(node, "num_outputs", 0) > len(node.output):
            return
        shapes = {name: self.shapes.get(name) for name in types}
        if node.op_type == "STFT" and len(signal := self.shapes[node.input[0]]) == 2:
            shapes[node.input[0]] = (*signal, 1)  # PyTorch leaves this axis out.
        found = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, self._opset),
            node,
            {name: helper.make_tensor_type_proto(t, shapes[name]) for name, t in types.items()},
            {name: self._values[name] for name in types if name in self._values},
            opset_imports=self._imports,
        )
        for name, kind in found.items():
            tensor = kind.tensor_type
            self.types[name] = tensor.elem_type
            if tensor.HasField("shape"):
                shape = [d.dim_value if d.HasField("dim_value") else None for d in tensor.shape.dim]
                self._settle(node, name, shape)

    def _settle(self, node: onnx.NodeProto, name: str, shape: list[Any]) -> None:
        """Record an inferred shape. If one axis depends on the data, use the user's size for it."""
        if shape.count(None) == 1 and _SIZED_BY_DATA.fullmatch(node.op_type):
            length = f"{node.output[0]}[{shape.index(None)}]"
            self.lengths.add(length)
            if length not in self._sizes:
                self.lacking[name] = length
                return
            shape[shape.index(None)] = self._sizes[length]
        if None not in shape:
            self.shapes[name] = tuple(shape)

    def _evaluate(self, node: onnx.NodeProto, inputs: list[str]) -> None:
        if (
            ARITHMETIC.fullmatch(node.op_type)
            and all(name in self._values for name in inputs)
            and all(math.prod(self.shapes[name]) <= SMALL for name in node.output)
            and not any(a.t.external_data or a.HasField("sparse_tensor") for a in node.attribute)
        ):
            known = {name: numpy_helper.to_array(self._values[name]) for name in inputs}
            function = helper.make_function("", "", list(known), node.output, [node], self._imports)
            with np.errstate(all="ignore"):
                results = ReferenceEvaluator(function).run(None, known, attributes={})
            for name, result in zip(node.output, results, strict=True):
                self._values[name] = numpy_helper.from_array(np.asarray(result))

    def _infer_foreign(self, node: onnx.NodeProto) -> None:
        dtype = _onnx_runtime.output_type(node, self.types)
        if node.op_type in _onnx_runtime.EQUIVALENTS and not attribute(node, "channels_last"):
            standard, positions = _onnx_runtime.EQUIVALENTS[node.op_type]
            inputs = [node.input[position] for position in positions]
            known = onnx.defs.get_schema(standard, self._opset).attributes
            standard_op = helper.make_node(standard, inputs, node.output)
            standard_op.attribute.extend(a for a in node.attribute if a.name in known)
            self._infer(standard_op, dict.fromkeys(inputs, onnx.TensorProto.FLOAT))
        self.types |= dict.fromkeys(node.output, dtype)
        shapes = _onnx_runtime.output_shapes(node, self.shapes, self.types)
        outputs = zip(node.output, shapes, strict=False)
        self.shapes |= {name: shape for name, shape in outputs if name and shape is not None}
