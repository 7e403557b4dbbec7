"""Which of a trace's nested calls count, and which multiply but cannot be counted."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import pairwise

from majestic.core.checks import InputError
from majestic.workload.importers._operations import FusedAttention
from majestic.workload.importers._trace_events import Call, Events
from majestic.workload.importers._trace_kernels import Launch
from majestic.workload.importers._trace_operators import Operator, named_by_sizes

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


class Calls:
    """The calls of one file, each without its parents."""

    def __init__(self, events: Events) -> None:
        products = [call for call in events.calls if call.operator.name != "aten::embedding"]
        if products and not any(call.operator.has_shapes for call in products):
            raise InputError("The trace has no shapes. Record it again with record_shapes=True")
        self._counted = _counted(products)
        missed = _missed(products, self._counted)
        self._missed = _Spans(missed)
        _mark_attention(self._counted.calls, events)
        backward = _Spans(events.backward)
        for call in self._counted.calls:
            call.in_backward = bool(backward.at(call.thread, call.start_us))
        look_ups = [call for call in events.calls if call.operator.table_elements]
        self.all = [*self._counted.calls, *missed, *look_ups]
        """Those that count, those that cannot, and look-ups in embeddings, in order of time."""
        self.all.sort(key=lambda call: call.start_us)

    def owner(self, launch: Launch) -> Call | None:
        """The multiplying call during which a kernel was launched."""
        thread, time_us = launch
        return self._counted.at(thread, time_us) or self._missed.at(thread, time_us)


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
    """Engines, autocast and tensor subclasses call again. `vmap` records one sample's shapes."""
    # The plain products inside an engine's experts are a shared expert's, or a router's.
    if outer.is_engines and not outer.is_experts:
        return True
    if outer.name in (inner.name, "FlashAttnFunc"):
        return True
    return inner.macs > outer.macs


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
        attention = FusedAttention(
            batch=1,
            heads=heads,
            kv_heads=kv_heads,
            queries=queries,
            keys=keys,
            key_dim=scores.k,
            value_dim=values.n,
            new_keys=new_keys,
        )
        gemms = attention.gemms("attention", scores.type_a, scores.type_b)
        return tuple(replace(first, gemms=[named_by_sizes(g)], is_batched=False) for g in gemms)

    for first, second in pairwise(counted):
        both = first.operator, second.operator
        is_pair = first.thread == second.thread and all(o.is_batched and o.gemms for o in both)
        if is_pair and softmaxes.starts_in(replace(first, end_us=second.start_us)):
            first.operator, second.operator = halves(*both)


def _runs_experts(call: Call) -> bool:
    return any(gemm.op_kind == "expert" for gemm in call.operator.gemms or ())


def _missed(calls: list[Call], counted: _Spans) -> list[Call]:
    """The calls that cannot be counted, and whose work no counted call covers."""
    others = [call for call in calls if call.operator.gemms is None]
    empty, routing = [], []
    for call in others:
        if counted.starts_in(call):
            if _ROUTES.search(call.operator.name):
                routing.append(call)
        elif not counted.at(call.thread, call.start_us):
            empty.append(call)
    experts = _Spans(filter(_runs_experts, counted.calls))
    return _Spans(empty).calls + [call for call in routing if not experts.starts_in(call)]
