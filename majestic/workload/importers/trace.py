"""PyTorch's Chrome traces: the operators that multiply, and the GPU kernels that they launched."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import BinaryIO

from majestic.core.checks import InputError, shown
from majestic.workload.gemm import Gemm, Layers
from majestic.workload.importers._file import WIDE_NOTE, File, listed
from majestic.workload.importers._operations import FusedAttention, guessed_weights, matrices_held
from majestic.workload.importers._trace_events import Call, Events, read_events
from majestic.workload.importers._trace_operators import Operator, named_by_sizes
from majestic.workload.importers._trace_steps import elements, held_once, pool

_START = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*(?:\{.*?"traceEvents"\s*:|\[\s*\{.{0,2000}?"ph"\s*:)', re.S
)
# These call plain products for a router or a shared expert, which do not cover the experts' work.
_ROUTES = re.compile("moe_forward|fused_moe")


def _order(call: Call) -> tuple[int, float, float]:
    return call.thread, call.start_us, -call.end_us


def _holds(call: Call, thread: int, time_us: float) -> bool:
    return call.thread == thread and time_us < call.end_us


class _Spans:
    """The outermost of some calls, to be found by thread and time."""

    def __init__(self, calls: Iterable[Call]) -> None:
        self.calls: list[Call] = []
        for call in sorted(calls, key=_order):
            if not (self.calls and _holds(self.calls[-1], call.thread, call.start_us)):
                self.calls.append(call)
        self._starts = [(call.thread, call.start_us) for call in self.calls]

    def at(self, thread: int, time_us: float) -> Call | None:
        after = bisect_right(self._starts, (thread, time_us))
        call = self.calls[after - 1] if after else None
        return call if call and _holds(call, thread, time_us) else None

    def starts_in(self, call: Call) -> bool:
        """Whether any of them starts while `call` runs."""
        first = bisect_left(self._starts, (call.thread, call.start_us))
        return first < len(self._starts) and _holds(call, *self._starts[first])


def accepts(head: bytes) -> bool:
    return bool(_START.match(head))


def read(stream: BinaryIO, file: File) -> Layers:
    events = read_events(stream, file)
    products = [call for call in events.calls if call.operator.name != "aten::embedding"]
    if products and not any(call.operator.has_shapes for call in products):
        raise InputError("The trace has no shapes. Record it again with record_shapes=True")
    spans = _counted(products)
    counted, missed = spans.calls, _missed(products, spans)
    uncounted = _uncounted(events, missed, _add_kernel_times(events, spans, missed))
    _mark_attention(counted, events)
    backward = _Spans(events.backward)
    forward = [call for call in counted if not backward.at(call.thread, call.start_us)]
    forward += [call for call in events.calls if call.operator.table_elements]
    forward.sort(key=lambda call: call.start_us)
    file.report(1, 1)
    pools, passes = elements(forward, sorted(events.step_starts_us.values()))
    rows = list(_folded(counted, backward, pools, file))
    if not rows:
        cause = f", only {listed(uncounted)}" if uncounted else ""
        raise InputError(
            f"The trace has no multiplying operator that can be counted{cause}. "
            "Record PyTorch's CPU activity too, with record_shapes=True and without CUDA graphs"
        )
    gemms = held_once(rows, pools)
    notes = tuple(_notes(counted, gemms, passes))
    return Layers(tuple(gemms), notes, "trace", events.device, tuple(uncounted))


def _uncounted(events: Events, missed: list[Call], kernels: Counter[str]) -> list[str]:
    calls = Counter(call.operator.name for call in missed)
    phrases = ["the work inside CUDA graphs"] if events.graph_launches else []
    if events.converts_for_onednn and not any(c.operator.is_convolution for c in events.calls):
        phrases.append("any convolutions that TorchScript hands to oneDNN, which leave no event")
    for what, counts in (("calls of", calls), ("GPU kernels", kernels)):
        if counts:
            names = [f"{shown(name)} × {count:,}" for name, count in counts.most_common()]
            phrases.append(f"the {what} {listed(names)}")
    return phrases


def _notes(calls: list[Call], gemms: list[Gemm], passes: int) -> Iterator[str]:
    weights = [gemm for gemm in gemms if gemm.b_holds == "weights"]
    if passes > 1:
        yield f"The trace holds {passes:,} passes. The time is of them all, and weights count once"
    elif any(gemm.repeat > 1 and matrices_held(gemm) > gemm.count for gemm in weights):
        yield (
            "The trace is read as one step, so each call has weights of its own. If it holds "
            "several, mark them with the profiler's schedule and step()"
        )
    if any(call.operator.has_wide_type for call in calls):
        yield WIDE_NOTE
    operators = [(each, each.gemms or []) for each in {call.operator for call in calls}]
    if any(len(own) > 1 and own[0].op_kind == "scores" for _, own in operators):
        yield "The GEMMs of a fused attention share any measured time by their MACs"
    batched = {gemm.name for each, own in operators if each.is_batched for gemm in own}
    yield from guessed_weights(gemms, batched)


def _counted(calls: list[Call]) -> _Spans:
    """The outermost calls that can be counted, less those that only wrap what really runs."""
    counted: list[Call] = []
    for call in sorted((call for call in calls if call.operator.gemms is not None), key=_order):
        if not (counted and _holds(counted[-1], call.thread, call.start_us)):
            counted.append(call)
        elif call.operator.gemms and _wraps(counted[-1].operator, call.operator):
            counted[-1] = call
    return _Spans(counted)


def _wraps(outer: Operator, inner: Operator) -> bool:
    """Autocast and tensor subclasses call an operator again. `vmap` records one sample's shapes."""
    return outer.name in (inner.name, "FlashAttnFunc") or inner.macs > outer.macs


def _mark_attention(counted: list[Call], events: Events) -> None:
    """Two batched products around a softmax become the halves of a fused attention."""
    softmaxes = _Spans(events.softmaxes)

    @cache
    def halves(first: Operator, second: Operator) -> tuple[Operator, ...]:
        (scores,), (values,) = first.gemms or [], second.gemms or []
        heads, queries, keys = scores.count, scores.m, scores.n
        if (values.count, values.m, values.k) != (heads, queries, keys):
            return first, second
        kv_heads = heads // events.head_copies.get((heads, keys, values.n), 1)
        new_keys = queries if keys > queries else None
        gemms = FusedAttention(
            1, heads, kv_heads, queries, keys, scores.k, values.n, new_keys=new_keys
        ).gemms("attention", scores.type_a, scores.type_b)
        return tuple(replace(first, gemms=[named_by_sizes(g)], is_batched=False) for g in gemms)

    for first, second in pairwise(counted):
        both = first.operator, second.operator
        is_pair = first.thread == second.thread and all(o.is_batched and o.gemms for o in both)
        if is_pair and softmaxes.starts_in(replace(first, end_us=second.start_us)):
            first.operator, second.operator = halves(*both)


def _missed(calls: list[Call], counted: _Spans) -> list[Call]:
    """The calls that cannot be counted, and whose work no counted call covers."""
    others = [call for call in calls if call.operator.gemms is None]
    empty = (c for c in others if not (counted.at(c.thread, c.start_us) or counted.starts_in(c)))
    routing = (c for c in others if _ROUTES.search(c.operator.name) and counted.starts_in(c))
    gemms = ((call, gemm) for call in counted.calls for gemm in call.operator.gemms or ())
    experts = _Spans(call for call, gemm in gemms if gemm.op_kind == "expert")
    return _Spans(empty).calls + [call for call in routing if not experts.starts_in(call)]


def _add_kernel_times(events: Events, counted: _Spans, missed: list[Call]) -> Counter[str]:
    """Add kernel times to their calls. Returns the multiplying kernels that no call launched."""
    named, unowned = _Spans(missed), Counter[str]()
    for thread, launched_us, duration_us, name in events.kernels():
        if call := counted.at(thread, launched_us):
            call.kernel_us += duration_us
        elif name and not named.at(thread, launched_us):
            unowned[name] += 1
    return unowned


def _folded(
    calls: list[Call], backward: _Spans, pools: Counter[Hashable], file: File
) -> Iterator[Gemm]:
    kernel_us: dict[tuple[Operator, bool], list[float]] = defaultdict(list)
    for call in calls:
        in_backward = bool(backward.at(call.thread, call.start_us))
        kernel_us[call.operator, in_backward].append(call.kernel_us)
    # For each GEMM: its number of calls, how many of them were timed, and their total time.
    totals: dict[Gemm, list[float]] = defaultdict(lambda: [0, 0, 0.0])
    for (operator, in_backward), times_us in kernel_us.items():
        file.report(1, 1)
        gemms = operator.gemms or []
        timed = sum(time > 0 for time in times_us)
        ns_per_mac = 1e3 * sum(times_us) / max(operator.macs, 1)
        for gemm in gemms:
            # A weight's gradient uses a layer's operator, but multiplies two activations.
            if in_backward and gemm.b_holds == "weights" and pools and pool(gemm) not in pools:
                gemm = replace(gemm, b_holds="activations")
            total = totals[gemm]
            total[:] = total[0] + len(times_us), total[1] + timed, total[2] + ns_per_mac * gemm.macs
    for gemm, (count, timed_count, total_ns) in totals.items():
        # A trace that stops early lacks the kernels of its last calls.
        measured_ns = round(total_ns / (timed_count or 1) * count, 3) or None
        repeat, held = gemm.repeat * int(count), gemm.b_matrices and gemm.b_matrices * count
        yield replace(gemm, repeat=repeat, measured_ns=measured_ns, b_matrices=held)
