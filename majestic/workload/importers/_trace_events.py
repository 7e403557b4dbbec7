"""The events of a trace that concern matrix products. The rest are dropped as they stream by."""

import math
import re
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np

from majestic.core.checks import InputError, shown
from majestic.core.files import check_limit
from majestic.core.tables import MAX_ROWS
from majestic.workload.importers._file import File
from majestic.workload.importers._trace_json import items
from majestic.workload.importers._trace_kernels import GpuEvents, Launch
from majestic.workload.importers._trace_operators import Operator

MAX_NAME = 1_000
"""Longer names are cut: those of kernels run to pages."""

_MAY_MULTIPLY = re.compile(
    r"(?<![a-z])(?:(?:b?add)?b?mm|(?:add)?mv|v?dot|q?linear|matmul|q?conv(?:olution|\dd)?"
    r"|attention|attn|lstm|gru|rnn|experts)(?![a-z])|gem[mv](?!a)|pack_mm|flashattn"
    r"|^aten::embedding$|moe_forward|fused_moe|asm_moe|triton_tem|_fa\d_C::(?:varlen_)?fwd",
    re.IGNORECASE,
)
_FALSE_MATCH = re.compile(
    r"^triton_(?:poi|red|per)|_thnn_|flatten_weight|prepack|upsample|cache_update|_supports?"
    r"|mm_(?:data|problem_sizes)|_rnn_packed|_pack_"
)
_BACKWARD = Operator("autograd::engine::evaluate_function")
_PLAIN = Operator("plain")
_SOFTMAXES = ("aten::softmax", "aten::_softmax", "aten::_masked_softmax")
_FIVE_SIZES = re.compile(r"\[(\d+), (\d+), (\d+), (\d+), (\d+)\]")

_Operators = dict[str, tuple[Operator, tuple[Any, ...]]]
"""Each operator and its recorded inputs, by their text."""


@dataclass(slots=True, eq=False)
class Call:
    thread: int
    start_us: float
    end_us: float
    operator: Operator
    kernel_us: float = 0.0
    in_backward: bool = False


class PlainOperators:
    """When each thread was in one of PyTorch's own operators that multiply nothing."""

    def __init__(self) -> None:
        self._spans: dict[int, array[float]] = defaultdict(lambda: array("d"))
        """The start and the end of each."""
        self._sorted: dict[int, tuple[array[float], array[float]]] = {}
        """Their starts, and the latest end so far."""

    def add(self, thread: int, start_us: float, end_us: float) -> None:
        self._spans[thread].extend((start_us, end_us))

    def hold(self, launch: Launch) -> bool:
        if launch.thread not in self._sorted:
            spans = np.reshape(self._spans.pop(launch.thread, []), (-1, 2))
            spans = spans[spans[:, 0].argsort()]
            latest_ends = np.maximum.accumulate(spans[:, 1])
            self._sorted[launch.thread] = array("d", spans[:, 0]), array("d", latest_ends)
        starts_us, ends_us = self._sorted[launch.thread]
        begun = bisect_right(starts_us, launch.time_us)
        return begun > 0 and launch.time_us < ends_us[begun - 1]


class Events:
    """Those of one file."""

    def __init__(self, operators: _Operators) -> None:
        self.calls: list[Call] = []
        """Those that may multiply, and look-ups in embeddings."""
        self.backward: list[Call] = []
        """The functions of backward passes."""
        self.softmaxes: list[Call] = []
        self.plain_operators = PlainOperators()
        self.gpu = GpuEvents()
        self.head_copies: dict[tuple[int, int, int], int] = {}
        """How often each KV head is repeated, by the batch × heads, keys and width that result."""
        self.step_starts_us: dict[str, float] = {}
        self.converts_for_onednn = False
        self.device = ""
        self._operators = operators
        self._threads: dict[tuple[Any, Any], int] = {}

    def take(self, event: dict[str, Any]) -> None:
        kind = str(event.get("cat", "cpu_op")).lower()
        name = str(event.get("name"))[:MAX_NAME]
        args = event["args"] if isinstance(event.get("args"), dict) else {}
        if name.startswith("ProfilerStep#"):
            start_us = float(event["ts"])
            self.step_starts_us[name] = min(start_us, self.step_starts_us.get(name, start_us))
        elif kind == "kernel":
            self.gpu.take_kernel(name, event, args)
        elif kind in ("gpu_memset", "gpu_memcpy", "memset", "memcpy"):
            self.gpu.take_kernel("Memcpy", event, args)
        elif kind in ("cuda_runtime", "cuda_driver", "runtime"):
            launch = Launch(self._thread(event), float(event.get("ts", 0)))
            if "correlation" in args or "Capture" in name:
                self.gpu.take_runtime_call(name, float(args.get("correlation", math.inf)), launch)
        elif kind in ("cpu_op", "operator"):
            self._take_call(event, name, args)

    def _take_call(self, event: dict[str, Any], name: str, args: dict[str, Any]) -> None:
        if name.startswith(_BACKWARD.name):
            self.backward.append(self._call(event, _BACKWARD))
        elif _may_multiply(name):
            self.calls.append(self._call(event, self._operator(name, args)))
        elif name.startswith("aten::"):
            self._take_plain(self._call(event, _PLAIN), name, args)

    def _take_plain(self, call: Call, name: str, args: dict[str, Any]) -> None:
        self.plain_operators.add(call.thread, call.start_us, call.end_us)
        if name in _SOFTMAXES:
            self.softmaxes.append(call)
        elif name == "aten::to_mkldnn":
            self.converts_for_onednn = True
        elif name == "aten::expand":
            self._take_expand(args)

    def _take_expand(self, args: dict[str, Any]) -> None:
        """Both transformers' `repeat_kv` and `repeat_interleave` expand a new third axis."""
        if sizes := _FIVE_SIZES.search(str(args.get("Concrete Inputs"))):
            batch, heads, copies, keys, width = map(int, sizes.groups())
            if f"[{batch}, {heads}, 1, {keys}, {width}]" in str(args.get("Input Dims")):
                self.head_copies[batch * heads * copies, keys, width] = copies

    def _call(self, event: dict[str, Any], operator: Operator) -> Call:
        start_us = float(event["ts"])
        return Call(self._thread(event), start_us, start_us + float(event["dur"]), operator)

    def _thread(self, event: dict[str, Any]) -> int:
        return self._threads.setdefault((event.get("pid"), event.get("tid")), len(self._threads))

    def _operator(self, name: str, args: dict[str, Any]) -> Operator:
        """Calls with the same name and inputs share one Operator."""
        dims = args.get("Input Dims") or args.get("Input dims")
        inputs = dims, args.get("Input type"), args.get("Concrete Inputs")
        key = f"{name}{inputs}"
        if key not in self._operators:
            self._operators[key] = Operator(name), inputs
            check_limit("The trace", len(self._operators), MAX_ROWS, "different multiplying calls")
        return self._operators[key][0]


@lru_cache(maxsize=4096)
def _may_multiply(name: str) -> bool:
    return bool(_MAY_MULTIPLY.search(name)) and not _FALSE_MATCH.search(name)


def read_events(streams: Sequence[BinaryIO], file: File) -> list[Events]:
    """One for each file. They share their operators, and the limits are on them all together."""
    operators: _Operators = {}
    files = [Events(operators) for _ in streams]
    for place, section, item, number in items(streams, file):
        events = files[place]
        if section == "deviceProperties":
            events.device = events.device or str(item.get("name", ""))
        elif item["ph"] == "X":
            _take(events, item, number)
    # Working out the GEMMs is slow, so it waits until the files are accepted.
    gemms = 0
    for operator, inputs in operators.values():
        file.report(1, 1)
        operator.fill(*inputs)
        gemms += len(operator.gemms or ())
        check_limit("The trace", gemms, MAX_ROWS, "different GEMMs")
    return files


def _take(events: Events, event: dict[str, Any], number: int) -> None:
    try:
        events.take(event)
    except InputError:
        raise
    except (ArithmeticError, LookupError, TypeError, ValueError):
        raise InputError(
            f"Event {number:,}, {shown(event.get('name'))}, is not as PyTorch writes them: its "
            "ts, dur and correlation must be numbers, and its pid and tid single values"
        ) from None
