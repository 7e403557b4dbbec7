"""The nodes of an ONNX graph that run: an If becomes its branch, and a loop becomes its trips."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from majestic.core.checks import MAX_DIMENSION
from majestic.workload.importers._file import File
from majestic.workload.importers._onnx_lists import TensorList
from majestic.workload.importers._onnx_model import all_nodes, attribute, given, graph_inputs
from majestic.workload.importers._onnx_runtime import may_multiply
from majestic.workload.importers._onnx_shapes import ARITHMETIC, Tensors

MAX_EXTRA_VISITS = 20_000
"""The visits that loops may add to a walk, beyond four visits to each. Later trips go uncounted."""

_STEERING_INPUTS = {"If": 1, "Loop": 2}
"""How many of the operator's first inputs decide what runs."""
_INTEGERS = (onnx.TensorProto.INT64, onnx.TensorProto.INT32, onnx.TensorProto.BOOL)

_Nodes = Iterator[onnx.NodeProto]


def inner_products(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """The nodes that may multiply in an If's branches or a loop's body."""
    inside = (inner for item in node.attribute for inner in all_nodes(item.g))
    return list(filter(may_multiply, inside))


def steering_inputs(model: onnx.ModelProto) -> list[str]:
    """The inputs of one integer from which a branch, or a number of trips, is worked out."""
    nodes = list(all_nodes(model.graph))
    makers = {name: node for node in nodes for name in node.output}
    waiting = [
        name
        for node in nodes
        if node.op_type in _STEERING_INPUTS and inner_products(node)
        for name in node.input[: _STEERING_INPUTS[node.op_type]]
    ]
    reached: set[str] = set()
    while waiting:
        name = waiting.pop()
        maker = makers.get(name)
        if maker and name not in reached and ARITHMETIC.fullmatch(maker.op_type):
            reached.update(maker.output)
            waiting += maker.input
        reached.add(name)
    return [v.name for v in graph_inputs(model) if v.name in reached and _is_one_integer(v)]


def _is_one_integer(value: onnx.ValueInfoProto) -> bool:
    tensor = value.type.tensor_type
    return tensor.elem_type in _INTEGERS and all(axis.dim_value == 1 for axis in tensor.shape.dim)


class _Loop(NamedTuple):
    """A Loop or a Scan. Names are of tensors; the first three lists run in step."""

    body: onnx.GraphProto
    initial: list[str]
    carried_in: list[str]
    carried_out: list[str]
    """What the body hands to its next trip."""
    stacked: dict[str, int]
    """The body's other outputs, and the axis along which the trips' are stacked."""
    most_trips: int | None
    """None if it depends on the data."""
    counter: str
    slicers: list[onnx.NodeProto]
    """A Scan's nodes that take one trip's part of each input."""
    has_condition: bool
    """If so, it is the first of the carried tensors."""


class Walk:
    """Yields each node that runs, after its outputs are inferred.

    An If or a loop is itself yielded only where some of its work could not be followed.
    """

    def __init__(self, tensors: Tensors, graph: onnx.GraphProto, file: File) -> None:
        self.repeat = 1
        """How often the node just yielded runs."""
        self._tensors, self._file = tensors, file
        self._total = sum(1 for _ in all_nodes(graph))
        self._visits = 0

    def nodes(self, graph: onnx.GraphProto) -> _Nodes:
        self._tensors.enter(graph)
        for node in graph.node:
            self._file.report(min(self._visits, self._total), self._total)
            if node.op_type == "If":
                yield from self._branch(node)
            elif node.op_type in ("Loop", "Scan"):
                yield from self._trips(node)
            else:
                yield self._visit(node)

    def _visit(self, node: onnx.NodeProto) -> onnx.NodeProto:
        # An If that is not followed is searched for products, so its nodes count as visited.
        self._visits += 1 + len(node.input) // 10 + _inner_nodes(node)
        self._tensors.work_out(node)
        return node

    def _copies(self, sources: Iterable[str], targets: Iterable[str]) -> _Nodes:
        for source, target in zip(sources, targets, strict=True):
            if source != target:
                yield self._visit(helper.make_node("Identity", [source], [target]))

    def _branch(self, node: onnx.NodeProto) -> _Nodes:
        taken = self._tensors.number(node.input[0])
        if taken is None:
            yield self._visit(node)
            return
        branch = attribute(node, "then_branch" if taken else "else_branch")
        yield from self.nodes(branch)
        yield from self._copies(_names(branch.output), node.output)

    def _trips(self, node: onnx.NodeProto) -> _Nodes:
        try:
            loop = self._loop(node) if node.op_type == "Loop" else self._scan(node)
        except (LookupError, ValueError):
            yield self._visit(node)
            return
        yield from self._copies(loop.initial, loop.carried_in)
        if self._trips_are_alike(loop):
            yield from self._all_at_once(node, loop)
        elif inner_products(node):
            self._visits += _inner_nodes(node)
            yield from self._copies(loop.initial, loop.carried_in)
            yield from self._one_by_one(node, loop)
        else:
            yield self._visit(node)

    def _loop(self, node: onnx.NodeProto) -> _Loop:
        body = attribute(node, "body")
        counter, condition, *carried = _names(body.input)
        next_condition, *results = _names(body.output)
        initial, carried_out = list(node.input[2:]), results[: len(carried)]
        stacked = dict.fromkeys(results[len(carried) :], 0)
        if has_condition := bool(given(node, 1)):
            initial.insert(0, node.input[1])
            carried.insert(0, condition)
            carried_out.insert(0, next_condition)
        else:
            self._tensors.set_value(condition, np.array(True))
        # Exporters write a `while` as a loop of 2**63 - 1 trips.
        most_trips = self._tensors.number(node.input[0]) if node.input[0] else 2**63
        return _Loop(
            body,
            initial=initial,
            carried_in=carried,
            carried_out=carried_out,
            stacked=stacked,
            most_trips=most_trips,
            counter=counter,
            slicers=[],
            has_condition=has_condition,
        )

    def _scan(self, node: onnx.NodeProto) -> _Loop:
        body, scans = attribute(node, "body"), attribute(node, "num_scan_inputs")
        inputs, outputs = _names(body.input), _names(body.output)
        states = len(inputs) - scans
        axes = attribute(node, "scan_input_axes", [0] * scans)
        stacking_axes = attribute(node, "scan_output_axes", [0] * len(outputs[states:]))
        counter = f"{node.output[0]} trip"
        slicers = [
            helper.make_node("Gather", [whole, counter], [part], axis=axis)
            for whole, part, axis in zip(node.input[states:], inputs[states:], axes, strict=True)
        ]
        return _Loop(
            body,
            initial=list(node.input[:states]),
            carried_in=inputs[:states],
            carried_out=outputs[:states],
            stacked=dict(zip(outputs[states:], stacking_axes, strict=True)),
            most_trips=self._tensors.shapes[node.input[states]][axes[0]],
            counter=counter,
            slicers=slicers,
            has_condition=False,
        )

    def _trip(self, loop: _Loop, number: int | None) -> _Nodes:
        """A `number` of None stands for any trip, so nothing that varies has a known value."""
        self._visits += 1 + len(loop.body.initializer) + len(loop.body.value_info)
        self._tensors.set_value(loop.counter, np.array(number or 0, np.int64))
        if number is None:
            for name in (loop.counter, *_varying(loop)):
                self._tensors.make_variable(name)
                if name in self._tensors.lists:
                    self._tensors.lists[name] = TensorList(is_whole=False)
        yield from map(self._visit, loop.slicers)
        yield from self.nodes(loop.body)

    def _goes_on(self, loop: _Loop, carried: list[str]) -> int | None:
        return self._tensors.number(carried[0]) if loop.has_condition else 1

    def _has_visits_left(self) -> bool:
        return self._visits < 4 * self._total + MAX_EXTRA_VISITS

    def _trips_are_alike(self, loop: _Loop) -> bool:
        """Whether every trip runs, at sizes that follow without knowing which trip it is."""
        shapes = self._tensors.shapes
        is_bounded = 0 < (loop.most_trips or 0) <= MAX_DIMENSION
        if not (is_bounded and self._goes_on(loop, loop.carried_in) and self._has_visits_left()):
            return False
        is_known = True
        for node in self._trip(loop, None):
            lacks_shape = any(name and name not in shapes for name in node.input)
            if inner_products(node) or (may_multiply(node) and lacks_shape):
                is_known = False
        pairs = zip(loop.carried_in, loop.carried_out, strict=True)
        return (
            is_known
            and bool(self._goes_on(loop, loop.carried_out))
            and all(shapes.get(before) == shapes.get(after) for before, after in pairs)
            and all(name in shapes for name in loop.stacked)
        )

    def _all_at_once(self, node: onnx.NodeProto, loop: _Loop) -> _Nodes:
        trips = loop.most_trips or 1
        self.repeat *= trips
        yield from self._trip(loop, None)
        self.repeat //= trips
        lists = self._tensors.lists
        for initial, last in zip(loop.initial, loop.carried_out, strict=True):
            if last in lists and not lists[last].is_whole:
                added = lists.pop(last)
                if initial in lists and (whole := lists[initial].extended(added, times=trips)):
                    lists[last] = whole
        yield from self._results(node, loop, loop.carried_out, trips)

    def _one_by_one(self, node: onnx.NodeProto, loop: _Loop) -> _Nodes:
        """For a loop whose sizes, branches or end depend on the trip."""
        # A body may hand one input on as another, so all are set aside before any is replaced.
        aside = [f"{name} next" for name in loop.carried_in]
        done = 0
        while loop.most_trips is not None and self._has_visits_left():
            goes_on = self._goes_on(loop, loop.carried_in)
            if done >= loop.most_trips or goes_on == 0:
                yield from self._results(node, loop, loop.carried_in, done)
                return
            if goes_on is None:
                break
            yield from self._trip(loop, done)
            yield from self._copies(loop.carried_out, aside)
            yield from self._copies(aside, loop.carried_in)
            done += 1
        yield self._visit(node)

    def _results(self, node: onnx.NodeProto, loop: _Loop, carried: list[str], trips: int) -> _Nodes:
        states = carried[1:] if loop.has_condition else carried
        yield from self._copies(states, node.output[: len(states)])
        stacks = node.output[len(states) :]
        for (part, axis), stack in zip(loop.stacked.items(), stacks, strict=False):
            self._tensors.set_stack(stack, part, axis=axis, length=trips)


def _inner_nodes(node: onnx.NodeProto) -> int:
    return sum(1 for item in node.attribute for _ in all_nodes(item.g))


def _names(values: Iterable[onnx.ValueInfoProto]) -> list[str]:
    return [value.name for value in values]


def _varying(loop: _Loop) -> list[str]:
    """The carried tensors, less the condition and any that the body hands on untouched."""
    copied = {n.output[0]: n.input[0] for n in loop.body.node if n.op_type == "Identity"}
    pairs = list(zip(loop.carried_in, loop.carried_out, strict=True))
    states = pairs[1:] if loop.has_condition else pairs
    return [before for before, after in states if copied.get(after, after) != before]
