"""A Chrome trace as a stream, of which only the events that bear on multiplying are kept."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, BinaryIO

import ijson

from majestic._checks import InputError, shown
from majestic._tables import MAX_ROWS
from majestic.workload.importers._file import File, chunks
from majestic.workload.importers._trace_operators import Operator

MAX_BYTES = 1024 * 2**20
MAX_EVENTS = 5_000_000
MAX_EVENT_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_NAME = 1_000
"""Longer names are cut: those of kernels run to pages."""
MAX_STRAYS = 1_000

_MAY_MULTIPLY = re.compile(
    r"(?<![a-z])(?:(?:b?add)?b?mm|(?:add)?mv|v?dot|q?linear|matmul|q?conv(?:olution|\dd)?"
    r"|attention|attn|lstm|gru|rnn|experts)(?![a-z])|gem[mv]|pack_mm|flashattn"
    r"|^aten::embedding$|moe_forward|fused_moe|triton_tem|_fa\d_C::(?:varlen_)?fwd",
    re.IGNORECASE,
)
_ONLY_NAMED_SO = re.compile(
    r"^triton_(?:poi|red|per)|_thnn_|flatten_weight|prepack|upsample|cache_update|_supports?"
    r"|mm_(?:data|problem_sizes)|_rnn_packed|_pack_"
)
_MULTIPLYING_KERNEL = re.compile(
    r"gem[mv]|matmul|nvjet|xmma|^Cijk_|marlin|fused_moe_kernel|triton_tem|flash_(?:fwd|bwd)|fmha"
    r"|FlashAttn|paged_attention|unified_attention|_attn_(?:fwd|bwd)|With(?:Paged|Ragged)KVCache",
    re.IGNORECASE,
)
_OPENING = ("start_map", "start_array")
_BACKWARD = Operator("autograd::engine::evaluate_function")

_Tokens = Iterator[tuple[str, Any]]


@dataclass(slots=True)
class Call:
    thread: int
    start_us: float
    end_us: float
    operator: Operator
    kernel_us: float = 0.0


@dataclass
class Events:
    calls: list[Call] = field(default_factory=list)
    backward: list[Call] = field(default_factory=list)
    """The functions of backward passes."""
    launches: dict[Any, tuple[int, float]] = field(default_factory=dict)
    """The thread and the time of each, by its correlation."""
    kernel_us: defaultdict[Any, float] = field(default_factory=lambda: defaultdict(float))
    multiplying_kernels: dict[Any, str] = field(default_factory=dict)
    step_starts_us: dict[str, float] = field(default_factory=dict)
    graph_launches: int = 0
    device: str = ""
    _operators: dict[str, Operator] = field(default_factory=dict)
    _threads: dict[tuple[Any, Any], int] = field(default_factory=dict)

    def take(self, event: dict[str, Any]) -> None:
        kind, name = str(event.get("cat", "cpu_op")).lower(), str(event.get("name"))[:MAX_NAME]
        args = event["args"] if isinstance(event.get("args"), dict) else {}
        if name.startswith("ProfilerStep#"):
            start_us = float(event["ts"])
            self.step_starts_us[name] = min(start_us, self.step_starts_us.get(name, start_us))
        elif kind in ("kernel", "gpu_memset", "gpu_memcpy", "memset", "memcpy"):
            self.kernel_us[args.get("correlation")] += float(event["dur"])
            if kernel := _multiplying_kernel(name):
                self.multiplying_kernels[args.get("correlation")] = kernel
        elif kind in ("cuda_runtime", "cuda_driver", "runtime") and "correlation" in args:
            if "GraphLaunch" in name:
                self.graph_launches += 1
            else:
                self.launches[args["correlation"]] = self._start(event)
        elif kind in ("cpu_op", "operator") and name.startswith(_BACKWARD.name):
            self.backward.append(self._call(event, _BACKWARD))
        elif kind in ("cpu_op", "operator") and _may_multiply(name):
            self.calls.append(self._call(event, self._operator(name, args)))

    def _call(self, event: dict[str, Any], operator: Operator) -> Call:
        thread, start_us = self._start(event)
        return Call(thread, start_us, start_us + float(event["dur"]), operator)

    def _start(self, event: dict[str, Any]) -> tuple[int, float]:
        thread = self._threads.setdefault((event.get("pid"), event.get("tid")), len(self._threads))
        return thread, float(event["ts"])

    def _operator(self, name: str, args: dict[str, Any]) -> Operator:
        """Calls that are alike share one."""
        dims = args.get("Input Dims") or args.get("Input dims")
        inputs = dims, args.get("Input type"), args.get("Concrete Inputs")
        key = f"{name}{inputs}"
        if key not in self._operators:
            if len(self._operators) == MAX_ROWS:
                raise InputError(
                    f"The trace has more than the limit of {MAX_ROWS:,} different multiplying calls"
                )
            self._operators[key] = Operator.of(name, *inputs)
        return self._operators[key]


@lru_cache(maxsize=4096)
def _may_multiply(name: str) -> bool:
    return bool(_MAY_MULTIPLY.search(name)) and not _ONLY_NAMED_SO.search(name)


@lru_cache(maxsize=4096)
def _multiplying_kernel(name: str) -> str | None:
    return (
        name.removeprefix("void ").partition("<")[0] if _MULTIPLYING_KERNEL.search(name) else None
    )


def read_events(stream: BinaryIO, file: File) -> Events:
    total, events, seen, strays = _checked_size(stream, file), Events(), 0, 0

    def text() -> Iterator[bytes]:
        done = last_done = last_seen = 0
        # Kernels' names are written as they come, and some are not UTF-8.
        for chunk in codecs.iterdecode(chunks(stream, MAX_BYTES), "utf-8-sig", "replace"):
            if seen > last_seen:
                last_done, last_seen = done, seen
            if done - last_done > MAX_EVENT_BYTES:
                raise InputError(
                    "The trace has an event, or a stretch without one, over the limit of "
                    f"{MAX_EVENT_BYTES // 2**20} MB"
                )
            file.report(done, total)
            done += len(chunk)
            yield chunk.encode()

    try:
        for section, item in _items(ijson.basic_parse(ijson.from_iter(text()))):
            if section == "deviceProperties":
                events.device = events.device or str(item.get("name", ""))
            elif "ph" in item:
                seen += 1
                if item["ph"] == "X":
                    _take(events, item, seen)
            elif (strays := strays + 1) > MAX_STRAYS:
                raise InputError(
                    f"The trace has more than the limit of {MAX_STRAYS:,} events without a 'ph'"
                )
    except (ijson.JSONError, ArithmeticError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"The trace is not valid JSON. Was it cut short? {cause}") from None
    return events


def _take(events: Events, event: dict[str, Any], number: int) -> None:
    try:
        events.take(event)
    except InputError:
        raise
    except (ArithmeticError, LookupError, TypeError, ValueError):
        raise InputError(
            f"Event {number:,}, {shown(event.get('name'))}, is not as PyTorch writes them: its "
            "ts and dur must be numbers, and its pid, tid and correlation single values"
        ) from None


def _checked_size(stream: BinaryIO, file: File) -> int:
    """A quick pass, so that a trace past a limit is refused before it is parsed."""
    size = events = 0
    for chunk in chunks(stream, MAX_BYTES):
        file.report(0, 1)
        size, events = size + len(chunk), events + chunk.count(b'"ph"')
        if events > MAX_EVENTS:
            raise InputError(f"The trace has more than the limit of {MAX_EVENTS:,} events")
    return size


def _items(tokens: _Tokens) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each event and each device, with the key of its list. A bare list is one of events.

    `ijson.items` follows one list only, and its cost is the square of a file's depth.
    """
    if next(tokens)[0] == "start_array":
        yield from _listed(tokens, "traceEvents")
    for kind, key in tokens:
        if kind == "map_key":
            kind, _ = next(tokens)
            if kind == "start_array" and key in ("traceEvents", "deviceProperties"):
                yield from _listed(tokens, key)
            elif kind in _OPENING:
                _built(tokens, kind, 2)


def _listed(tokens: _Tokens, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for kind, _ in tokens:
        if kind == "end_array":
            return
        if kind != "start_map":
            raise InputError(f"The trace's {key} must be a list of JSON objects")
        yield key, _built(tokens, kind, 3)


def _built(tokens: _Tokens, opening: str, depth: int) -> Any:
    """The object or the list that has just been opened."""
    if depth > MAX_DEPTH:
        raise InputError(f"The trace's JSON nests deeper than the limit of {MAX_DEPTH} levels")
    parts = []
    for kind, value in tokens:
        if value is None and kind != "null":
            if kind not in _OPENING:
                break
            value = _built(tokens, kind, depth + 1)
        parts.append(value)
    return parts if opening == "start_array" else dict(zip(parts[::2], parts[1::2], strict=True))
