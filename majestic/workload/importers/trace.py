"""PyTorch's Chrome traces: the operators that multiply, and the GPU kernels that they launched."""

import json
import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from majestic._checks import InputError, shown
from majestic._dtypes import named
from majestic._files import read_bytes
from majestic.workload._conv import conv_sizes, positions
from majestic.workload.gemm import WARNING, Gemm, Layers
from majestic.workload.importers._file import WIDE_NOTE, File, is_wide, listed

MAX_BYTES = 512 * 2**20

_START = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*(?:\{.*?"traceEvents"\s*:|\[\s*\{.{0,2000}?"ph"\s*:)', re.S
)
# The position of A among an operator's inputs; B follows it.
_PRODUCTS = dict.fromkeys(("mm", "bmm", "_scaled_mm", "_scaled_mm_v2", "_int_mm"), 0)
_PRODUCTS |= dict.fromkeys(("addmm", "addmm_", "baddbmm", "baddbmm_", "_addmm_activation"), 1)
_CONVOLUTIONS = ("convolution", "_convolution")
_HEADS_FIRST = re.compile(r"_scaled_dot_product_[a-z]+_attention(?:_for_cpu|_overrideable)?")
_TOKENS_FIRST = re.compile(r"_(?:flash|efficient)_(?:attention|attn)_forward|FlashAttnFunc")
_MAY_MULTIPLY = re.compile(
    r"(?<![a-z])(?:(?:b?add)?b?mm|(?:add)?mv|v?dot|q?linear|matmul|q?conv(?:olution|\dd)?"
    r"|attention|attn|lstm|gru|rnn)(?![a-z])|gemm|pack_mm|flashattn",
    re.IGNORECASE,
)
_EVENTS_A_REPORT = 10_000
_POINTWISE = ("triton_poi", "triton_red", "triton_per")


@dataclass
class _Call:
    thread: str
    start_us: float
    end_us: float
    name: str
    args: dict[str, Any]
    kernel_us: float = 0.0


@dataclass
class _Events:
    """What is kept of the events while the file is parsed, so that most never take memory."""

    calls: list[_Call] = field(default_factory=list)
    launches: dict[Any, tuple[str, float]] = field(default_factory=dict)
    kernel_us: defaultdict[Any, float] = field(default_factory=lambda: defaultdict(float))
    steps: set[str] = field(default_factory=set)
    graph_launches: int = 0
    seen: int = 0

    def take(self, event: dict[str, Any]) -> dict[str, Any] | None:
        if "ph" not in event:
            return event
        self.seen += 1
        if event["ph"] != "X":
            return None
        kind, name = str(event.get("cat", "cpu_op")).lower(), str(event.get("name"))
        thread, args = f"{event.get('pid')} {event.get('tid')}", event.get("args") or {}
        if name.startswith("ProfilerStep#"):
            self.steps.add(name)
        elif kind in ("kernel", "gpu_memset", "gpu_memcpy", "memset", "memcpy"):
            self.kernel_us[args.get("correlation")] += event["dur"]
        elif kind in ("cuda_runtime", "cuda_driver", "runtime") and "correlation" in args:
            self.launches[args["correlation"]] = thread, float(event["ts"])
            self.graph_launches += "GraphLaunch" in name
        elif kind in ("cpu_op", "operator") and _MAY_MULTIPLY.search(name):
            start = float(event["ts"])
            self.calls.append(_Call(thread, start, start + event["dur"], name, args))
        return None


def accepts(content: bytes) -> bool:
    return bool(_START.match(content))


def read(file: File) -> Layers:
    events, content = _Events(), read_bytes(file.content, MAX_BYTES)
    total = content.count(b'"ph"')

    def take(event: dict[str, Any]) -> dict[str, Any] | None:
        if file.progress and events.seen % _EVENTS_A_REPORT == 0:
            file.progress(events.seen, total)
        return events.take(event)

    try:
        top = json.loads(content.decode("utf-8-sig", "replace"), object_hook=take)
        devices = top.get("deviceProperties") or [{}] if isinstance(top, dict) else [{}]
        device = str(devices[0].get("name", "")).encode(errors="replace").decode()
    except (ValueError, RecursionError) as error:
        raise InputError(f"The trace is not valid JSON. Was it cut short? {error}") from None
    except (AttributeError, LookupError, TypeError, OverflowError) as error:
        raise InputError(f"The trace's events are not as PyTorch writes them: {error!r}") from None
    calls, missed = _outermost(events.calls)
    if calls and not any(map(_dims, calls)):
        raise InputError("The trace has no shapes. Record it again with record_shapes=True")
    _add_kernel_times(calls, events)
    gemms = list(_folded(calls, missed))
    uncounted = listed([f"{shown(name)} × {count:,}" for name, count in missed.most_common()])
    if not gemms:
        raise InputError(
            f"The trace has no multiplying operator that can be counted ({uncounted or 'none'}"
            "). Record PyTorch's CPU activity too, with record_shapes=True and without CUDA graphs"
        )
    notes = list(_notes(events, calls, gemms))
    if missed:
        notes.insert(0, f"{WARNING}these calls may multiply, and are not counted: {uncounted}")
    return Layers(tuple(gemms), tuple(notes), "trace", device)


def _notes(events: _Events, calls: list[_Call], gemms: list[Gemm]) -> Iterator[str]:
    if events.graph_launches:
        yield f"{WARNING}CUDA graphs hide their operators, so their GEMMs are not counted"
    if len(events.steps) > 1:
        yield f"The trace holds {len(events.steps):,} profiler steps, and the total is of them all"
    if any(is_wide(_type(call, 1)) for call in calls):
        yield WIDE_NOTE
    if any(gemm.name.startswith("attention") for gemm in gemms):
        yield (
            "A fused attention counts as two GEMMs over the full score matrix, which share any "
            "measured time by their MACs"
        )


def _operator(call: _Call) -> str:
    return call.name.rpartition("::")[2]


def _is_counted(call: _Call) -> bool:
    name = _operator(call)
    attention = _HEADS_FIRST.fullmatch(name) or _TOKENS_FIRST.fullmatch(name)
    return bool(attention) or (call.name[:6] == "aten::" and name in (*_PRODUCTS, *_CONVOLUTIONS))


def _outermost(calls: list[_Call]) -> tuple[list[_Call], Counter[str]]:
    """Each product once, in time order; and the other calls that neither hold nor lie in one."""
    counted: list[_Call] = []
    others: list[_Call] = []
    for call in sorted(calls, key=lambda call: (call.thread, call.start_us, -call.end_us)):
        if counted and _holds(counted[-1], call.thread, call.start_us):
            # Autocast and tensor subclasses call an operator again, with what really runs.
            if call.name == counted[-1].name:
                counted[-1].args = call.args
        elif _is_counted(call):
            counted.append(call)
            if others and _holds(others[-1], call.thread, call.start_us):
                others.pop()
        elif not (others and _holds(others[-1], call.thread, call.start_us)):
            others.append(call)
    return counted, Counter(call.name for call in others if not call.name.startswith(_POINTWISE))


def _holds(call: _Call, thread: str, time_us: float) -> bool:
    return call.thread == thread and time_us < call.end_us


def _add_kernel_times(calls: list[_Call], events: _Events) -> None:
    starts = [(call.thread, call.start_us) for call in calls]
    for correlation, launch in events.launches.items():
        if (after := bisect_right(starts, launch)) and _holds(calls[after - 1], *launch):
            calls[after - 1].kernel_us += events.kernel_us.get(correlation, 0.0)


def _folded(calls: list[_Call], missed: Counter[str]) -> Iterator[Gemm]:
    """Calls that cannot be counted are added to `missed`."""
    times_ns: dict[Gemm, list[float]] = defaultdict(list)
    for call in calls:
        try:
            gemms = _gemms(call)
        except (ArithmeticError, LookupError, TypeError, ValueError):
            missed[call.name] += 1
            continue
        for gemm in gemms:
            times_ns[gemm].append(1e3 * call.kernel_us * gemm.macs / sum(g.macs for g in gemms))
    for gemm, times in times_ns.items():
        # A trace that stops early lacks the kernels of its last calls.
        known = [time for time in times if time > 0]
        measured_ns = round(sum(known) / len(known) * len(times), 3) if known else None
        yield replace(gemm, repeat=len(times), measured_ns=measured_ns or None)


def _dims(call: _Call) -> Any:
    return call.args.get("Input Dims") or call.args.get("Input dims") or []


def _type(call: _Call, position: int) -> str:
    types = call.args.get("Input type")
    return str(types[position]) if isinstance(types, list) and position < len(types) else ""


def _gemms(call: _Call) -> list[Gemm]:
    name, dims = _operator(call), _dims(call)
    first = _PRODUCTS.get(name, 0)
    if name in _PRODUCTS:
        (*count, m, k), n = dims[first], dims[first + 1][-1]
        parts = [(name, (m, k, n, math.prod(count)), "activations" if count else "weights")]
    elif name in _CONVOLUTIONS:
        sizes = _convolution(dims[0], dims[1], call.args["Concrete Inputs"])
        parts = [("convolution", sizes, "weights")]
    else:
        axes = (0, 1, 2, 3) if _HEADS_FIRST.fullmatch(name) else (0, 2, 1, 3)
        q, keys, values = ([shape[axis] for axis in axes] for shape in dims[:3])
        m, count = q[1] // keys[1] * q[2], q[0] * keys[1]
        parts = [
            ("attention scores", (m, q[3], keys[2], count), "activations"),
            ("attention values", (m, keys[2], values[3], count), "activations"),
        ]
    type_a, type_b = (named(_type(call, position)) for position in (first, first + 1))
    return [
        Gemm(f"{label} {m}×{k}×{n}", m, k, n, count, 1, type_a, type_b, b_holds)
        for label, (m, k, n, count), b_holds in parts
        if 0 not in (m, k, n, count)
    ]


def _convolution(
    image: list[int], weight: list[int], values: list[str]
) -> tuple[int, int, int, int]:
    sides, transposed = image[2:], values[6] == "True"
    if not transposed:
        # One value stands for every axis.
        stride, padding, dilation = (json.loads(text) * len(sides) for text in values[3:6])
        sides = list(map(positions, sides, weight[2:], stride, padding, dilation))
    return conv_sizes(image[0] * math.prod(sides), weight, int(values[8]), transposed=transposed)
