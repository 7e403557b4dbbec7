"""What memory holds for a tensor: its type before any conversion, and which weights it is."""

import onnx

from majestic.core.dtypes import BYTES, named
from majestic.workload.importers._onnx_model import attribute, given
from majestic.workload.importers._onnx_shapes import Tensors

_REARRANGING = {"Identity", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand"}
_CONVERTING = {"Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", "DequantizePacked"}
_SCALING = {"Mul", "Div", "Add", "Sub"}
_CUTTING = {"Slice", "Split", "Concat", "Gather"}
_ODD_TYPES = {"INT2": "INT4", "UINT2": "INT4", "FLOAT6E2M3": "FP8", "FLOAT6E3M2": "FP8"}
_MX_BLOCK = 32


class OperandReader:
    def __init__(self, tensors: Tensors) -> None:
        self.widened: set[str] = set()
        """The graph's types that the server lacks, and that are timed as the next wider one."""
        self._tensors = tensors
        self._stored: dict[str, str] = {}
        self._sources: dict[str, str] = {}

    def source(self, name: str) -> str | None:
        """The weights that a tensor is, is a converted or rearranged form of, or is picked from."""
        if name in self._tensors.constants or self.picked_elements(name):
            return self._sources.get(name, name)
        return None

    def picked_elements(self, name: str) -> int:
        """The size of the weights that the data picks this tensor from, as a router does; or 0."""
        source, constants = self._sources.get(name, ""), self._tensors.constants
        if source in constants and name not in constants:
            return self._tensors.elements(source)
        return 0

    def type(self, name: str) -> str | None:
        text = self._stored.get(name) or self._own(name)
        if text in _ODD_TYPES:
            self.widened.add(text)
        return _timed_as(text)

    def integer(self, bits: int) -> str:
        if bits not in (4, 8):
            self.widened.add(f"INT{bits}")
        return "INT4" if bits <= 4 else "INT8"

    def follow(self, node: onnx.NodeProto) -> None:
        kind, first, constants = node.op_type, given(node, 0), self._tensors.constants
        if not node.output:
            return
        is_constant = node.output[0] in constants
        stack = self._tensors.shapes.get(first, ()) if first in constants else ()
        picks_matrices = kind == "Gather" and len(stack) > 2 and not is_constant
        if kind in _REARRANGING or kind in _CONVERTING or picks_matrices:
            self._sources[node.output[0]] = self._sources.get(first, first)
        stored = self._stored.get(first)
        if kind == "DequantizeLinear":
            stored = "MXFP4" if self._is_mxfp4(node) else self._own(first)
        elif kind == "DequantizePacked":  # Its formats are named as in gguf:q4_k.
            digits = [each for each in str(attribute(node, "format")) if each.isdecimal()]
            stored = self.integer(int(digits[0])) if digits else None
        elif kind in ("Cast", "CastLike"):
            # Weights stay narrow in memory, whatever they are widened to.
            if is_constant and not stored:
                stored = self._own(first)
            if _bytes(stored or "") > _bytes(self._own(node.output[0])):
                stored = None
        elif kind in _SCALING and is_constant:
            weights = max(node.input, key=self._tensors.elements)
            stored = self._stored.get(weights)
        elif not (kind in _REARRANGING or picks_matrices or (kind in _CUTTING and is_constant)):
            stored = None
        if stored:
            self._stored |= dict.fromkeys(node.output, stored)

    def _own(self, name: str) -> str:
        return onnx.TensorProto.DataType.Name(self._tensors.types.get(name, 0))

    def _is_mxfp4(self, node: onnx.NodeProto) -> bool:
        is_mx = attribute(node, "block_size") == _MX_BLOCK or "E8M0" in self._own(given(node, 1))
        return is_mx and self._own(given(node, 0)) == "FLOAT4E2M1"


def _timed_as(text: str) -> str | None:
    return "NVFP4" if text == "FLOAT4E2M1" else _ODD_TYPES.get(text) or named(text)


def _bytes(text: str) -> float:
    return BYTES.get(_timed_as(text) or "", 4)
