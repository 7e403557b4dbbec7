"""Stream a Chrome trace, keeping only the events that concern matrix products."""

import codecs
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, BinaryIO

import ijson
import numpy as np

from majestic.core.checks import InputError, shown
from majestic.core.files import check_limit, chunks
from majestic.core.tables import MAX_ROWS
from majestic.workload.importers._file import File
from majestic.workload.importers._trace_operators import Operator

MAX_BYTES = 1024 * 2**20
MAX_EVENTS = 5_000_000
MAX_EVENT_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_NAME = 1_000
"""Longer names are cut: those of kernels run to pages."""
MAX_PHASELESS = 1_000
MAX_DIGITS = 1_000
"""ijson's C parser crashes on an integer that Python will not convert, from 4,300 digits."""

_MAY_MULTIPLY = re.compile(
    r"(?<![a-z])(?:(?:b?add)?b?mm|(?:add)?mv|v?dot|q?linear|matmul|q?conv(?:olution|\dd)?"
    r"|attention|attn|lstm|gru|rnn|experts)(?![a-z])|gem[mv]|pack_mm|flashattn"
    r"|^aten::embedding$|moe_forward|fused_moe|triton_tem|_fa\d_C::(?:varlen_)?fwd",
    re.IGNORECASE,
)
_FALSE_MATCH = re.compile(
    r"^triton_(?:poi|red|per)|_thnn_|flatten_weight|prepack|upsample|cache_update|_supports?"
    r"|mm_(?:data|problem_sizes)|_rnn_packed|_pack_"
)
_MULTIPLYING_KERNEL = re.compile(
    r"gem[mv]|matmul|nvjet|xmma|^Cijk_|marlin|fused_moe_kernel|triton_tem|flash_(?:fwd|bwd)|fmha"
    r"|FlashAttn|paged_attention|unified_attention|_attn_(?:fwd|bwd)|With(?:Paged|Ragged)KVCache",
    re.IGNORECASE,
)
_NOT_FINITE = re.compile(r"(?:NaN|-?Infinity)(?=\s*(?:[,\]}]|\Z))")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_PARSED_AT_ONCE = 2**12  # Few enough tokens to stay in the processor's cache.
_OPENING = ("start_map", "start_array")
_BACKWARD = Operator("autograd::engine::evaluate_function")
_SOFTMAX = Operator("softmax")
_SOFTMAXES = ("aten::softmax", "aten::_softmax", "aten::_masked_softmax")
_FIVE_SIZES = re.compile(r"\[(\d+), (\d+), (\d+), (\d+), (\d+)\]")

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
    softmaxes: list[Call] = field(default_factory=list)
    head_copies: dict[tuple[int, int, int], int] = field(default_factory=dict)
    """How often each KV head is repeated, by the batch × heads, keys and width that result."""
    step_starts_us: dict[str, float] = field(default_factory=dict)
    graph_launches: int = 0
    converts_for_onednn: bool = False
    device: str = ""
    _operators: dict[str, tuple[Operator, tuple[Any, ...]]] = field(default_factory=dict)
    # Flat arrays, as there may be millions. A launch and its kernels share a correlation id.
    _launches: "array[float]" = field(default_factory=lambda: array("d"))
    """For each: its correlation, its thread and its time."""
    _kernels: "array[float]" = field(default_factory=lambda: array("d"))
    """For each: its correlation, its duration, and its place in `_kernel_names`."""
    _kernel_names: dict[str, int] = field(default_factory=lambda: {"": 0})
    _threads: dict[tuple[Any, Any], int] = field(default_factory=dict)

    def take(self, event: dict[str, Any]) -> None:
        kind, name = str(event.get("cat", "cpu_op")).lower(), str(event.get("name"))[:MAX_NAME]
        args = event["args"] if isinstance(event.get("args"), dict) else {}
        if name.startswith("ProfilerStep#"):
            start_us = float(event["ts"])
            self.step_starts_us[name] = min(start_us, self.step_starts_us.get(name, start_us))
        elif kind in ("kernel", "gpu_memset", "gpu_memcpy", "memset", "memcpy"):
            names = self._kernel_names
            place = names.setdefault(_multiplying_kernel(name), len(names))
            self._kernels.extend((float(args.get("correlation", -1)), float(event["dur"]), place))
        elif kind in ("cuda_runtime", "cuda_driver", "runtime") and "correlation" in args:
            if "GraphLaunch" in name:
                self.graph_launches += 1
            else:
                self._launches.extend((float(args["correlation"]), *self._start(event)))
        elif kind in ("cpu_op", "operator"):
            self._take_call(event, name, args)

    def _take_call(self, event: dict[str, Any], name: str, args: dict[str, Any]) -> None:
        if name.startswith(_BACKWARD.name):
            self.backward.append(self._call(event, _BACKWARD))
        elif _may_multiply(name):
            self.calls.append(self._call(event, self._operator(name, args)))
        elif name in _SOFTMAXES:
            self.softmaxes.append(self._call(event, _SOFTMAX))
        elif name == "aten::to_mkldnn":
            self.converts_for_onednn = True
        # Both transformers' `repeat_kv` and `repeat_interleave` expand a new third axis.
        elif name == "aten::expand" and (
            sizes := _FIVE_SIZES.search(str(args.get("Concrete Inputs")))
        ):
            batch, heads, copies, keys, width = map(int, sizes.groups())
            if f"[{batch}, {heads}, 1, {keys}, {width}]" in str(args.get("Input Dims")):
                self.head_copies[batch * heads * copies, keys, width] = copies

    def kernels(self) -> Iterator[tuple[int, float, float, str]]:
        """Each kernel's launching thread and time, duration, and name if it multiplies."""
        launches = np.reshape(self._launches, (-1, 3))
        launches = launches[launches[:, 0].argsort()]
        kernels, names = np.reshape(self._kernels, (-1, 3)), list(self._kernel_names)
        kernels = kernels[np.isin(kernels[:, 0], launches[:, 0])]
        joined = np.hstack([launches[launches[:, 0].searchsorted(kernels[:, 0])], kernels])
        for _, thread, launched_us, _, duration_us, place in map(np.ndarray.tolist, joined):
            yield int(thread), launched_us, duration_us, names[int(place)]

    def _call(self, event: dict[str, Any], operator: Operator) -> Call:
        thread, start_us = self._start(event)
        return Call(thread, start_us, start_us + float(event["dur"]), operator)

    def _start(self, event: dict[str, Any]) -> tuple[int, float]:
        thread = self._threads.setdefault((event.get("pid"), event.get("tid")), len(self._threads))
        return thread, float(event["ts"])

    def _operator(self, name: str, args: dict[str, Any]) -> Operator:
        """Calls with the same name and inputs share one Operator."""
        dims = args.get("Input Dims") or args.get("Input dims")
        inputs = dims, args.get("Input type"), args.get("Concrete Inputs")
        key = f"{name}{inputs}"
        if key not in self._operators:
            self._operators[key] = Operator(name), inputs
            check_limit("The trace", len(self._operators), MAX_ROWS, "different multiplying calls")
        return self._operators[key][0]

    def lower(self, file: File) -> None:
        """Work out each operator's GEMMs. That is slow, so it waits until the trace is accepted."""
        gemms = 0
        for operator, inputs in self._operators.values():
            file.report(1, 1)
            operator.fill(*inputs)
            gemms += len(operator.gemms or ())
            check_limit("The trace", gemms, MAX_ROWS, "different GEMMs")


@lru_cache(maxsize=4096)
def _may_multiply(name: str) -> bool:
    return bool(_MAY_MULTIPLY.search(name)) and not _FALSE_MATCH.search(name)


@lru_cache(maxsize=4096)
def _multiplying_kernel(name: str) -> str:
    return name.removeprefix("void ").partition("<")[0] if _MULTIPLYING_KERNEL.search(name) else ""


def read_events(stream: BinaryIO, file: File) -> Events:
    total, events, seen, phaseless = _checked_size(stream, file), Events(), 0, 0

    def text() -> Iterator[bytes]:
        done = last_done = last_seen = 0
        for chunk in _strict_json(stream):
            if seen > last_seen:
                last_done, last_seen = done, seen
            if done - last_done > MAX_EVENT_BYTES:
                raise InputError(
                    "The trace has an event, or a stretch without one, over the limit of "
                    f"{MAX_EVENT_BYTES // 2**20} MB"
                )
            file.report(done, total)
            # ijson reads an unfinished string again with each piece, so a long one comes in few.
            step = _PARSED_AT_ONCE if done == last_done else MAX_EVENT_BYTES
            yield from (chunk[at : at + step].encode() for at in range(0, len(chunk), step))
            done += len(chunk)

    try:
        for section, item in _items(ijson.basic_parse(ijson.from_iter(text()))):
            if section == "deviceProperties":
                events.device = events.device or str(item.get("name", ""))
            elif "ph" in item:
                seen += 1
                if item["ph"] == "X":
                    _take(events, item, seen)
            else:
                phaseless += 1
                check_limit("The trace", phaseless, MAX_PHASELESS, "events without a 'ph'")
    except (ijson.JSONError, ArithmeticError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The trace is cut short, or not valid JSON, after {seen:,} events: {cause}"
        ) from None
    events.lower(file)
    return events


def _strict_json(stream: BinaryIO) -> Iterator[str]:
    """The text in pieces. NaN and Infinity, which Python writes and ijson refuses, become null."""
    held = ""
    # Kernels' names are written as they come, and some are not UTF-8.
    for chunk in codecs.iterdecode(chunks(stream, MAX_BYTES), "utf-8-sig", "replace"):
        text = held + chunk
        # A last word waits for the next chunk, which may complete it.
        end = max(len(text.rstrip("-NaInfity")), len(text) - len("-Infinity"))
        text, held = text[:end], text[end:]
        yield _NOT_FINITE.sub("null", text) if "NaN" in text or "Infinity" in text else text
    yield held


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


def _checked_size(stream: BinaryIO, file: File) -> int:
    """A quick pass, so that a trace past a limit is refused before it is parsed."""
    size = events = 0
    for chunk in chunks(stream, MAX_BYTES):
        file.report(0, 1)
        size, events = size + len(chunk), events + chunk.count(b'"ph"')
        check_limit("The trace", events, MAX_EVENTS, "events")
        if b"0" * MAX_DIGITS in chunk.translate(_DIGITS_TO_ZERO):
            raise InputError(f"The trace has a number over the limit of {MAX_DIGITS:,} digits")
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
    built: Any = [] if (is_list := opening == "start_array") else {}
    key = None
    for kind, value in tokens:
        if value is None and kind != "null":
            if kind not in _OPENING:
                break
            value = _built(tokens, kind, depth + 1)
        if is_list:
            built.append(value)
        elif key is None:
            key = value
        else:
            built[key], key = value, None
    return built
