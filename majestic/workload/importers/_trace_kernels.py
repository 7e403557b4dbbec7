"""A trace's GPU kernels: what their names say of them, and which launch each came from."""

import math
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from majestic.core.files import check_limit
from majestic.core.tables import MAX_ROWS

NEGLIGIBLE_SHARE = 0.01
"""Of all kernel time. Kernels of unknown purpose that together take less are let pass."""

_ATTENTION = re.compile(
    r"flash_(?:fwd|bwd)|fmha|FlashAttn|paged_attention|unified_attention|_attn_(?:fwd|bwd)|sdpa"
    r"|With(?:Paged|Ragged)KVCache",
    re.IGNORECASE,
)
_PRODUCT = re.compile(
    r"gem[mv](?!a)|matmul|nvjet|xmma|^Cijk_|marlin|fused_moe_kernel|triton_tem", re.IGNORECASE
)
_COPY = re.compile(r"^(?:mem(?:cpy|set)|__amd_rocclr_)", re.IGNORECASE)
_COMPILED = re.compile("triton_(?:poi|red|per|for)_")
_PYTORCHS_OWN = re.compile("(?:at::native|at_cuda_detail|cub|rocprim)::")
_SUSPECT = re.compile(r"att(?:n|ention)|mla|conv(?!ert)|linear|expert|(?<![a-z])b?mm|dot", re.I)
# Words for work that multiplies no matrices. The short ones count only as whole words.
_HARMLESS = re.compile(
    r"elementwise|norm|softmax|reduc|[rn]ccl|gather|scatter|all_?to_?all|copy|cast|convert|quant"
    r"|rotary|rope|silu|gelu|relu|swiglu|sigmoid|activation|act_and_mul|top_?[kp]|sort|sampl|argm"
    r"|embedding|indices|transpose|permute|align|cumsum|dropout|adam|multi_tensor|slot_mapping"
    r"|(?:and|kv|store)_?cache|(?<![a-z])(?:add|sum|mul|cat|pad|fill|index)(?![a-z])",
    re.IGNORECASE,
)


class Purpose(Enum):
    PRODUCT = "a GEMM"
    ATTENTION = "a fused attention"
    UNKNOWN = "may multiply"
    HARMLESS = "multiplies nothing"
    COPY = "copies or fills memory, and is not launched as a kernel"


MULTIPLYING = (Purpose.PRODUCT, Purpose.ATTENTION)


class Launch(NamedTuple):
    thread: int
    time_us: float


class Kernel(NamedTuple):
    name: str
    purpose: Purpose
    start_us: float
    duration_us: float
    signature: float
    """Equal for kernels of one full name and one grid."""
    stream: float


@lru_cache(maxsize=4096)
def _described(full_name: str) -> tuple[str, Purpose]:
    """Its name without templates and arguments, and what that says of it."""
    name = full_name.removeprefix("void ").replace("(anonymous namespace)::", "")
    name = re.split("[<(]", name, maxsplit=1)[0].strip() or name
    if _COPY.match(name):
        return name, Purpose.COPY
    # A compiled kernel is named after the operators that it fuses, even a GEMM's epilogue.
    if _COMPILED.match(name) or (_PYTORCHS_OWN.match(name) and not _PRODUCT.search(name)):
        return name, Purpose.HARMLESS
    # CUTLASS gives every kernel one name, and says what it does in the template's arguments.
    for text in (name, full_name) if "cutlass" in name else (name,):
        if _ATTENTION.search(text):
            return name, Purpose.ATTENTION
        if _PRODUCT.search(text):
            return name, Purpose.PRODUCT
    if _HARMLESS.search(name) and not _SUSPECT.search(name):
        return name, Purpose.HARMLESS
    return name, Purpose.UNKNOWN


class GpuEvents:
    """Held in flat arrays, as there may be millions. A launch and its kernels share an id."""

    def __init__(self) -> None:
        self.total_us = 0.0
        self.graph_launches: dict[float, Launch] = {}
        """By their ids."""
        self._capture_marks: list[tuple[float, bool]] = []
        """When, and whether it is a beginning."""
        self._launches = array("d")
        """For each: its id, its thread, its time, and whether it launches a kernel."""
        self._kernels = array("d")
        """For each: its id, its place in `_names`, its start, duration, signature and stream."""
        self._names: dict[tuple[str, Purpose], int] = {}

    def take_runtime_call(self, name: str, correlation: float, launch: Launch) -> None:
        if "GraphLaunch" in name:
            self.graph_launches[correlation] = launch
        elif "StreamBeginCapture" in name or "StreamEndCapture" in name:
            self._capture_marks.append((launch.time_us, "Begin" in name))
        else:
            is_kernel = "Launch" in name and "Kernel" in name
            self._launches.extend((correlation, launch.thread, launch.time_us, is_kernel))

    def take_kernel(self, name: str, event: dict[str, Any], args: dict[str, Any]) -> None:
        place = self._names.setdefault(_described(name), len(self._names))
        check_limit("The trace", len(self._names), MAX_ROWS, "different kernels")
        start_us, duration_us = float(event.get("ts", 0)), float(event["dur"])
        signature = hash((name, str(args.get("grid"))))
        stream = hash(str(event.get("tid")))
        correlation = float(args.get("correlation", math.inf))
        self._kernels.extend((correlation, place, start_us, duration_us, signature, stream))
        self.total_us += duration_us

    def captures(self) -> list[tuple[float, float]]:
        """When each capture began and ended. A trace may start or stop in the middle of one."""
        windows: list[tuple[float, float]] = []
        begun_us: float | None = None
        for place, (time_us, is_beginning) in enumerate(sorted(self._capture_marks)):
            if is_beginning:
                begun_us = time_us if begun_us is None else begun_us
            elif begun_us is not None or place == 0:
                windows.append((-math.inf if begun_us is None else begun_us, time_us))
                begun_us = None
        return windows if begun_us is None else [*windows, (begun_us, math.inf)]

    def idle_launches(self) -> Iterator[Launch]:
        """The launches after which no kernel ran, as during a capture, in order of time."""
        launches, kernels = self._tables()
        idle = launches[(launches[:, 3] == 1) & ~np.isin(launches[:, 0], kernels[:, 0])]
        for _, thread, time_us, _ in map(np.ndarray.tolist, idle[idle[:, 2].argsort()]):
            yield Launch(int(thread), time_us)

    def eager_kernels(self) -> Iterator[tuple[Kernel, Launch | None]]:
        """Those outside graphs, with any launch. Those launched before the trace are left out."""
        launches, kernels = self._tables()
        launches = launches[launches[:, 0].argsort()]
        first = min([*launches[:1, 0].tolist(), *self.graph_launches], default=-math.inf)
        names = list(self._names)
        for row, place in zip(kernels, launches[:, 0].searchsorted(kernels[:, 0]), strict=True):
            correlation, name, *figures = row.tolist()
            if correlation < first or correlation in self.graph_launches:
                continue
            launch = None
            if place < len(launches) and launches[place, 0] == correlation:
                launch = Launch(int(launches[place, 1]), float(launches[place, 2]))
            yield Kernel(*names[int(name)], *figures), launch

    def replays(self) -> Iterator[tuple[Launch, list[Kernel]]]:
        """Each launch of a graph, and its kernels in order of time."""
        _, kernels = self._tables()
        order = np.lexsort((kernels[:, 2], kernels[:, 0]))
        ids, names = kernels[order, 0], list(self._names)
        for correlation, launch in sorted(self.graph_launches.items()):
            first, end = ids.searchsorted(correlation), ids.searchsorted(correlation, side="right")
            rows = kernels[order[first:end]].tolist()
            yield launch, [Kernel(*names[int(name)], *figures) for _, name, *figures in rows]

    def _tables(self) -> tuple[np.ndarray[Any, Any], np.ndarray[Any, Any]]:
        return np.reshape(self._launches, (-1, 4)), np.reshape(self._kernels, (-1, 6))


class Strays:
    """The kernels that belong to no multiplying call, and that may multiply all the same."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._unknown_us: dict[str, float] = defaultdict(float)

    def add(self, kernel: Kernel, *, is_pytorchs_own: bool = False) -> None:
        """`is_pytorchs_own`: an `aten::` operator that multiplies nothing launched it."""
        if kernel.purpose in MULTIPLYING:
            self._counts[kernel.name] += 1
        elif kernel.purpose is Purpose.UNKNOWN and not is_pytorchs_own:
            self._counts[kernel.name] += 1
            self._unknown_us[kernel.name] += kernel.duration_us

    def uncounted(self, total_us: float) -> Counter[str]:
        if sum(self._unknown_us.values()) > NEGLIGIBLE_SHARE * total_us:
            return self._counts
        return Counter({k: count for k, count in self._counts.items() if k not in self._unknown_us})
