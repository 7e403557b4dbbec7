"""PyTorch's Chrome traces: the operators that multiply, and the GPU kernels that they launched."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

from majestic.core.checks import InputError, shown
from majestic.core.units import counted
from majestic.workload.gemm import Gemm, Layers
from majestic.workload.importers._file import WIDE_NOTE, File, listed
from majestic.workload.importers._operations import guessed_weights, matrices_held, passes_note
from majestic.workload.importers._trace_calls import Calls
from majestic.workload.importers._trace_events import Call, Events, read_events
from majestic.workload.importers._trace_graphs import Graph, Replayed, join, split_captures
from majestic.workload.importers._trace_kernels import Strays
from majestic.workload.importers._trace_operators import Operator
from majestic.workload.importers._trace_steps import elements, held_once, pool

MAX_CAPTURE_FILES = 100

_START = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*(?:\{.*?"traceEvents"\s*:|\[\s*\{.{0,2000}?"ph"\s*:)', re.S
)
_GIVE_CAPTURE = (
    "Replays of CUDA graphs have no sizes. Profile the capture of these graphs too, and give both "
    "traces: upload them together, or use --capture FILE, or captures"
)


def accepts(head: bytes) -> bool:
    return bool(_START.match(head))


def read(streams: Sequence[BinaryIO], file: File) -> Layers:
    """One trace of a run, and any traces of the capture of its CUDA graphs, in any order."""
    files = read_events(streams, file)
    run = _the_run(files)
    strays = Strays()
    calls, graphs = _calls_and_graphs(run, strays)
    for events in files:
        if events is not run:
            graphs += _calls_and_graphs(events, Strays())[1]
    replayed = join(run.gpu, graphs, strays, file)
    calls = sorted(calls + replayed.calls, key=lambda call: call.start_us)
    uncounted = tuple(_uncounted(run, calls, replayed, strays))

    forward = [call for call in calls if not (call.in_backward or call.operator.is_missed)]
    file.report(1, 1)
    pools, passes = elements(forward, sorted(run.step_starts_us.values()), replayed.first_round())
    gemms = held_once(list(_folded(calls, pools, file)), pools)
    if not gemms:
        cause = f", only {listed(uncounted)}" if uncounted else ""
        advice = "Record PyTorch's CPU activity too, with record_shapes=True"
        raise InputError(
            f"The trace has no multiplying operator that can be counted{cause}. "
            f"{_GIVE_CAPTURE if replayed.unmatched else advice}"
        )
    notes = (*_graph_notes(run, replayed), *_notes(calls, gemms, passes))
    return Layers(tuple(gemms), notes, origin="trace", device=run.device, uncounted=uncounted)


def _the_run(files: list[Events]) -> Events:
    """The file whose work is timed. The others only say what its graphs hold."""
    if len(files) == 1:
        return files[0]
    runs = [events for events in files if not events.gpu.captures()]
    runs = runs or [events for events in files if events.gpu.graph_launches]
    if len(runs) != 1 or not runs[0].gpu.graph_launches:
        raise InputError(
            "Several traces are read together only if one replays CUDA graphs, and the others "
            "record their capture. Give these one at a time"
        )
    return runs[0]


def _calls_and_graphs(events: Events, strays: Strays) -> tuple[list[Call], list[Graph]]:
    """The calls that ran, with their kernels' times, and the graphs that were captured."""
    calls = Calls(events)
    for kernel, launch in events.gpu.eager_kernels():
        if launch is None:
            strays.add(kernel)
        elif owner := calls.owner(launch):
            owner.kernel_us += kernel.duration_us
        else:
            strays.add(kernel, is_pytorchs_own=events.plain_operators.hold(launch))
    ran, graphs = split_captures(events, calls)
    if not events.gpu.graph_launches:
        return calls.all, graphs  # With no replay, what was captured stands for one.
    return ran, graphs


def _uncounted(run: Events, calls: list[Call], replayed: Replayed, strays: Strays) -> Iterator[str]:
    if replayed.unmatched or replayed.empty:
        share = ""
        if replayed.graphs:
            share = (
                f" that fit no capture ({counted(replayed.unmatched + replayed.empty, 'replay')})"
            )
        yield f"the work inside CUDA graphs{share}"
    if replayed.unsure:
        yield (
            f"any more work in {counted(replayed.unsure, 'replay')} that fit captures of several "
            "sizes, of which the smallest is taken"
        )
    if run.converts_for_onednn and not any(call.operator.is_convolution for call in run.calls):
        yield "any convolutions that TorchScript hands to oneDNN, which leave no event"
    missed = Counter(call.operator.name for call in calls if call.operator.is_missed)
    if missed := missed + replayed.missed:
        yield f"the calls of {_tally(missed)}"
    if kernels := strays.uncounted(run.gpu.total_us):
        yield f"the GPU kernels {_tally(kernels)}"


def _tally(counts: Counter[str]) -> str:
    return listed([f"{shown(name)} × {count:,}" for name, count in counts.most_common()])


def _graph_notes(run: Events, replayed: Replayed) -> Iterator[str]:
    if replayed.graphs:
        replays = counted(len(replayed.graphs), "replay")
        yield f"CUDA graphs count as the calls that were captured, over {replays}"
    if replayed.unmatched:
        yield _GIVE_CAPTURE
    if replayed.unsure:
        yield "To count every replay in full, give only the capture of the size that ran"
    if run.gpu.captures() and not run.gpu.graph_launches:
        yield "The trace captures CUDA graphs and replays none, so each counts as if it ran once"


def _notes(calls: list[Call], gemms: list[Gemm], passes: int) -> Iterator[str]:
    weights = [gemm for gemm in gemms if gemm.b_holds == "weights"]
    if passes > 1:
        yield passes_note("trace", passes)
    elif any(gemm.repeat > 1 and matrices_held(gemm) > gemm.count for gemm in weights):
        yield (
            "The trace is read as one step, so each call has weights of its own. If it holds "
            "several, mark them with the profiler's schedule and step()"
        )
    operators = {call.operator for call in calls if call.operator.gemms}
    if any(operator.has_wide_type for operator in operators):
        yield WIDE_NOTE
    if any(operator.is_fused_attention for operator in operators):
        yield "The GEMMs of a fused attention share any measured time by their MACs"
    batched = {gemm.name for each in operators if each.is_batched for gemm in each.gemms or ()}
    yield from guessed_weights(gemms, batched)


@dataclass
class _Total:
    calls: int = 0
    timed_calls: int = 0
    time_ns: float = 0.0


def _folded(calls: list[Call], pools: Counter[Hashable], file: File) -> Iterator[Gemm]:
    """One row for each GEMM, however many calls make it."""
    kernel_us: dict[tuple[Operator, bool], list[float]] = defaultdict(list)
    for call in calls:
        kernel_us[call.operator, call.in_backward].append(call.kernel_us)
    totals: dict[Gemm, _Total] = defaultdict(_Total)
    for (operator, in_backward), times_us in kernel_us.items():
        file.report(1, 1)
        timed_calls = sum(time > 0 for time in times_us)
        ns_per_mac = 1e3 * sum(times_us) / max(operator.macs, 1)
        for gemm in operator.gemms or ():
            # A weight's gradient uses a layer's operator, but multiplies two activations.
            if in_backward and gemm.b_holds == "weights" and pools and pool(gemm) not in pools:
                gemm = replace(gemm, b_holds="activations")
            total = totals[gemm]
            total.calls += len(times_us)
            total.timed_calls += timed_calls
            total.time_ns += ns_per_mac * gemm.macs
    for gemm, total in totals.items():
        # A trace that stops early lacks the kernels of its last calls.
        measured_ns = round(total.time_ns / (total.timed_calls or 1) * total.calls, 3)
        yield replace(
            gemm,
            repeat=gemm.repeat * total.calls,
            measured_ns=measured_ns or None,
            b_matrices=gemm.b_matrices and gemm.b_matrices * total.calls,
        )
