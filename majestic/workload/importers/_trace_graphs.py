"""Join the replays of CUDA graphs, which have only kernels, to captures, which have the calls.

A trace does not say which graph a replay is of. But a capture records each launch, and a replay
runs one kernel for each, in the same order. Where that leaves several graphs, as with one for
each batch size, the kernels of the warm-up run before each capture tell them apart.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from majestic.core.files import check_limit
from majestic.workload.importers._file import File
from majestic.workload.importers._trace_calls import Calls
from majestic.workload.importers._trace_events import Call, Events
from majestic.workload.importers._trace_kernels import (
    MULTIPLYING,
    GpuEvents,
    Kernel,
    Launch,
    Purpose,
    Strays,
)
from majestic.workload.importers._trace_operators import Operator

MAX_GRAPHS = 1_000
"""Of different ones captured, and of different ones replayed."""


class Graph:
    """One capture, and any others just like it."""

    def __init__(
        self,
        calls: list[Call],
        owners: list[Call | None],
        plain_launches: frozenset[int],
        warm_up: set[float],
    ) -> None:
        """`owners` has the multiplying call, if any, that made each launch."""
        self.copies = 1
        self.calls = [call for call in calls if not call.operator.is_missed]
        self.missed = Counter(call.operator.name for call in calls if call.operator.is_missed)
        self.owners = owners
        self.plain_launches = plain_launches
        """The places of the launches by PyTorch's own operators that multiply nothing."""
        self.warm_up = warm_up
        """The signatures of the kernels that ran when these calls were last made eagerly."""
        counted = [call for call in calls if call.operator.gemms]
        self.macs = sum(call.operator.macs for call in counted)
        self.attentions = [call for call in counted if call.operator.is_fused_attention]
        self.products = [call for call in counted if not call.operator.is_fused_attention]
        launches = Counter(owners)
        self.lone_launches = frozenset(
            place
            for place, call in enumerate(owners)
            if call and call.operator.gemms and launches[call] == 1
        )
        """The places of the launches that must multiply, being their call's only one."""
        self.has_all_launches = None in launches and all(call in launches for call in counted)

    def key(self) -> Hashable:
        gemms = tuple(tuple(call.operator.gemms or ()) for call in self.calls)
        return gemms, tuple(self.missed.items()), tuple(map(bool, self.owners))


class _Replay:
    """What all replays of one graph have in common."""

    def __init__(self, kernels: list[Kernel]) -> None:
        self.length = len(kernels)
        self.signatures = {kernel.signature for kernel in kernels}
        self.products = [
            kernel.signature for kernel in kernels if kernel.purpose is Purpose.PRODUCT
        ]
        self.product_signatures = set(self.products)
        self.is_one_stream = len({kernel.stream for kernel in kernels}) == 1
        self.multiplying = {i for i, kernel in enumerate(kernels) if kernel.purpose in MULTIPLYING}
        self.harmless = {
            i for i, kernel in enumerate(kernels) if kernel.purpose is Purpose.HARMLESS
        }

    def fits(self, graph: Graph) -> bool:
        if len(graph.calls) > 2 * self.length or not self._may_follow(graph.warm_up):
            return False
        if self.length != len(graph.owners):
            # Where launches were not recorded, the kernels that are GEMMs by name must do.
            return not graph.has_all_launches and 0 < len(self.products) == len(graph.products)
        if not self.is_one_stream:
            return True  # Branches of a graph run in no fixed order.
        is_at_odds = self.multiplying & graph.plain_launches or self.harmless & graph.lone_launches
        return not is_at_odds

    def _may_follow(self, warm_up: set[float]) -> bool:
        """Whether most of its GEMM kernels are the ones that a warm-up ran, if there was one."""
        shared = self.product_signatures & warm_up
        return not warm_up or 2 * len(shared) >= len(self.product_signatures)

    def likeness(self, graph: Graph) -> int:
        return len(self.signatures & graph.warm_up)


class _Match(NamedTuple):
    graph: Graph
    is_sure: bool
    """If not, it is the least work among the graphs that fit."""


@dataclass
class Replayed:
    """The work of a trace's replays."""

    calls: list[Call] = field(default_factory=list)
    missed: Counter[str] = field(default_factory=Counter)
    graphs: list[Graph] = field(default_factory=list)
    """That of each replay that was joined, in order."""
    unsure: int = 0
    """How many replays fit graphs of several sizes."""
    unmatched: int = 0
    """How many that may multiply fit none."""
    empty: int = 0
    """How many have no kernels in the trace."""

    def first_round(self) -> list[Operator]:
        """The forward calls that are replayed before any weights must be used again.

        An engine may capture like graphs for its layers, and unlike ones for its batch sizes.
        """
        operators: list[Operator] = []
        replays: Counter[Hashable] = Counter()
        for graph in self.graphs:
            forward = [call.operator for call in graph.calls if not call.in_backward]
            weights = tuple(
                (gemm.k, gemm.n)
                for operator in forward
                for gemm in operator.gemms or ()
                if gemm.b_holds == "weights"
            )
            replays[weights] += 1
            if weights and replays[weights] > graph.copies:
                break
            operators += forward
        return operators


def split_captures(events: Events, calls: Calls) -> tuple[list[Call], list[Graph]]:
    """The calls that ran, and the graphs of those that were only captured."""
    windows = events.gpu.captures()
    if not windows:
        return calls.all, []
    ends_us = [end_us for _, end_us in windows]

    def place_of(time_us: float) -> tuple[int, bool]:
        """The next capture to end, and whether it has begun."""
        place = bisect_right(ends_us, time_us)
        return place, place < len(windows) and windows[place][0] <= time_us

    signatures: dict[int, set[float]] = defaultdict(set)
    for kernel, launch in events.gpu.eager_kernels():
        if launch:
            signatures[place_of(launch.time_us)[0]].add(kernel.signature)
    launches: dict[int, list[Launch]] = defaultdict(list)
    for launch in events.gpu.idle_launches():
        place, is_captured = place_of(launch.time_us)
        if is_captured:
            launches[place].append(launch)

    ran: list[Call] = []
    captured: dict[int, list[Call]] = defaultdict(list)
    last_ran: dict[Hashable, int] = {}
    warm_ups: dict[int, set[float]] = {}
    for call in calls.all:
        place, is_captured = place_of(call.start_us)
        if is_captured and not call.kernel_us:  # Another thread may go on running meanwhile.
            captured[place].append(call)
            if call.operator.gemms and call.operator in last_ran:
                warm_ups.setdefault(place, signatures[last_ran[call.operator]])
        else:
            ran.append(call)
            last_ran[call.operator] = place
    graphs = [
        Graph(
            calls=captured[place],
            owners=[calls.owner(launch) for launch in launches[place]],
            plain_launches=frozenset(
                i
                for i, launch in enumerate(launches[place])
                if events.plain_operators.hold(launch) and not calls.owner(launch)
            ),
            warm_up=warm_ups.get(place, set()),
        )
        for place in sorted(captured.keys() | launches.keys())
    ]
    return ran, graphs


def join(gpu: GpuEvents, captured: Iterable[Graph], strays: Strays, file: File) -> Replayed:
    """Each replay as the calls that were captured, with the times of its own kernels."""
    kinds: dict[Hashable, _Replay] = {}
    for _, kernels, key in _replays(gpu, file):
        if key not in kinds:
            kinds[key] = _Replay(kernels)
            check_limit("The trace", len(kinds), MAX_GRAPHS, "different graphs replayed")
    matches = _matches(kinds.values(), _distinct(captured), file)
    replayed = Replayed()
    for launch, kernels, key in _replays(gpu, file):
        replay = kinds[key]
        if match := matches.get(replay):
            times_us = _share_out(kernels, replay, match.graph, strays)
            replayed.calls += [
                replace(call, start_us=launch.time_us, kernel_us=times_us.get(call, 0.0))
                for call in match.graph.calls
            ]
            replayed.graphs.append(match.graph)
            replayed.unsure += not match.is_sure
        elif not kernels:
            replayed.empty += 1
        elif len(replay.harmless) < replay.length:
            replayed.unmatched += 1
    for graph, times in Counter(replayed.graphs).items():
        replayed.missed.update({name: count * times for name, count in graph.missed.items()})
    return replayed


def _replays(gpu: GpuEvents, file: File) -> Iterator[tuple[Launch, list[Kernel], Hashable]]:
    """With a key that the replays of one graph share, since a graph's kernels are fixed."""
    for launch, work in gpu.replays():
        file.report(1, 1)
        kernels = [kernel for kernel in work if kernel.purpose is not Purpose.COPY]
        signatures = [kernel.signature for kernel in kernels]
        if len({kernel.stream for kernel in kernels}) > 1:
            signatures.sort()
        yield launch, kernels, tuple(signatures)


def _distinct(graphs: Iterable[Graph]) -> list[Graph]:
    first_of: dict[Hashable, Graph] = {}
    for graph in graphs:
        first = first_of.setdefault(graph.key(), graph)
        if first is not graph:
            first.copies += 1
        check_limit("The trace", len(first_of), MAX_GRAPHS, "different graphs captured")
    return list(first_of.values())


def _matches(replays: Iterable[_Replay], graphs: list[Graph], file: File) -> dict[_Replay, _Match]:
    matches: dict[_Replay, _Match] = {}
    claims: dict[Graph, list[_Replay]] = defaultdict(list)
    for replay in replays:
        file.report(1, 1)
        fitting = [graph for graph in graphs if replay.length and replay.fits(graph)]
        if not fitting:
            continue
        if all(graph.warm_up for graph in fitting):
            most = max(map(replay.likeness, fitting))
            fitting = [graph for graph in fitting if replay.likeness(graph) == most]
        least = min(fitting, key=lambda graph: graph.macs)
        matches[replay] = _Match(least, is_sure=all(each.macs == least.macs for each in fitting))
        if len(fitting) == 1:
            claims[least].append(replay)
    # Replays with different kernels are of different graphs, so a capture explains only one kind.
    for graph, rivals in claims.items():
        if len(rivals) > graph.copies:
            likenesses = sorted((replay.likeness(graph) for replay in rivals), reverse=True)
            for replay in rivals:
                if replay.likeness(graph) <= likenesses[graph.copies]:
                    del matches[replay]
    return matches


def _share_out(
    kernels: list[Kernel], replay: _Replay, graph: Graph, strays: Strays
) -> dict[Call, float]:
    """The kernel time of each call, where that can be told. Kernels of no call go to `strays`."""
    times_us: dict[Call, float] = defaultdict(float)
    if len(kernels) == len(graph.owners) and replay.is_one_stream:
        for place, (kernel, call) in enumerate(zip(kernels, graph.owners, strict=True)):
            if call:
                times_us[call] += kernel.duration_us
            else:
                strays.add(kernel, is_pytorchs_own=place in graph.plain_launches)
    elif len(kernels) == len(graph.owners):
        # In no known order: the calls' launches account for as many kernels, the likeliest first.
        suspects = [kernel for kernel in kernels if kernel.purpose is Purpose.PRODUCT]
        products = sum(1 for call in graph.owners if call)
        if graph.attentions or graph.missed:
            suspects += [kernel for kernel in kernels if kernel.purpose is Purpose.ATTENTION]
        for kernel in suspects[products:] + _unexplained(kernels, graph):
            strays.add(kernel)
    else:
        gemms = [kernel for kernel in kernels if kernel.purpose is Purpose.PRODUCT]
        if replay.is_one_stream:
            for call, kernel in zip(graph.products, gemms, strict=True):
                times_us[call] = kernel.duration_us
        for kernel in _unexplained(kernels, graph):
            strays.add(kernel)
    return times_us


def _unexplained(kernels: list[Kernel], graph: Graph) -> list[Kernel]:
    """By their names alone: kernels of unknown purpose, and attention that no call made."""
    purposes = [Purpose.UNKNOWN]
    if not (graph.attentions or graph.missed):
        purposes.append(Purpose.ATTENTION)
    return [kernel for kernel in kernels if kernel.purpose in purposes]
