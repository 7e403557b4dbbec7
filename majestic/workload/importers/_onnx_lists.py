"""ONNX's sequences of like tensors, in which a loop from PyTorch gathers its results."""

from collections.abc import Mapping
from typing import NamedTuple

import onnx

from majestic.workload.importers._onnx_model import Shape, attribute


class TensorList(NamedTuple):
    length: int = 0
    shape: Shape | None = None
    """Of each tensor; None while there is none."""
    dtype: int = 0
    is_whole: bool = True
    """If not, it is only what one trip of a loop adds."""

    def extended(self, more: "TensorList", times: int = 1) -> "TensorList | None":
        """None if the tensors differ in shape."""
        if not more.length:
            return self
        if self.length and self.shape != more.shape:
            return None
        return more._replace(length=self.length + more.length * times, is_whole=self.is_whole)

    def joined_shape(self, node: onnx.NodeProto) -> Shape | None:
        """The output of a ConcatFromSequence."""
        if self.shape is None or not self.is_whole:
            return None
        shape, axis = list(self.shape), attribute(node, "axis")
        if attribute(node, "new_axis"):
            shape.insert(axis % (len(shape) + 1), self.length)
        else:
            shape[axis] *= self.length
        return tuple(shape)


def list_made_by(
    node: onnx.NodeProto,
    lists: Mapping[str, TensorList],
    shapes: Mapping[str, Shape],
    types: Mapping[str, int],
) -> TensorList | None:
    """None if the node makes no list, or one that is not known."""
    if node.op_type == "SequenceEmpty":
        return TensorList()
    if node.op_type == "Identity":
        return lists.get(node.input[0])
    if node.op_type == "SequenceInsert":
        added = node.input[1]
        return lists[node.input[0]].extended(TensorList(1, shapes[added], types[added]))
    return None
