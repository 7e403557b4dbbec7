"""A job, and its time on several servers at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from majestic.core.checks import Floats, InputError
from majestic.core.settings import Number
from majestic.core.units import size
from majestic.server import Hardware
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import SERVER_INPUTS
from majestic.server.tiling import TILING
from majestic.workload import Gemm, Model
from majestic.workload.evaluation import MEMORY, SRAM, Progress, evaluate
from majestic.workload.on_server import ServerMachine
from majestic.workload.timing import STEP, Workload, resolve
from majestic.workload.work import Work

SHARE = Number("Share", "A job's part of today's time", low=0, high=1e12, integral=False)


class Job:
    """A workload, and its `share` of today's time.

    Args:
        workload: Whatever `workload.estimate` takes; or one Gemm, which is timed as
            `majestic.estimate` would, with its B in memory.
        name: What messages call it.
        keywords: As for `workload.estimate`, such as `phase`, `batch`, `weights` or `aius`.
    """

    def __init__(
        self, workload: Workload | Gemm, share: float = 1.0, *, name: str = "", **keywords: Any
    ) -> None:
        sizes = {key: keywords[key] for key in ("batch", "tokens") if key in keywords}
        self._is_one_gemm = isinstance(workload, Gemm)
        source = [workload] if isinstance(workload, Gemm) else workload
        self.workload = resolve(source, dims=keywords.pop("dims", None), **sizes)
        self.share: float = SHARE.parse("share", share)
        self.name = name or (self.workload.name if isinstance(self.workload, Model) else "")
        self.keywords = keywords

    def work(self, keywords: Mapping[str, Any]) -> Work:
        """With the step that these keywords give, which an option may have changed."""
        step = {name: keywords[name] for name in STEP if name in keywords}
        return Work(self.workload, **step, in_large_model=self._is_one_gemm)

    @property
    def uncounted(self) -> Sequence[str]:
        """Work in its file that could not be timed."""
        return () if isinstance(self.workload, Model) else self.workload.uncounted

    def __repr__(self) -> str:
        rest = "".join(f", {key}={value!r}" for key, value in self.keywords.items())
        return f"Job({self.name!r}, share={self.share:g}{rest})"


def part_of(progress: Progress | None, index: int, count: int) -> Progress:
    """The progress of one of `count` equal parts of the work."""

    def report(done: int, total: int) -> None:
        if progress:
            progress(100 * index + 100 * done // total, 100 * count)

    return report


def timed(job: Job, servers: Sequence[Mapping[str, Any]], progress: Progress) -> tuple[Floats, str]:
    """The time on each server, NaN where the job cannot run; and why it cannot.

    The servers share a rate table, any `tiling` and the job's step.
    """
    operations = job.work(servers[0]).operations
    try:
        machine = _machine(servers)
        machine.check(operations, needs_room=False)
    except InputError as error:
        return np.full(len(servers), np.nan), error.message
    times = evaluate(operations, machine, progress)
    why = ""
    if np.any(times.fault == MEMORY):
        why = f"the server's memory cannot hold its {size(float(times.held_bytes))}"
    elif np.any(times.fault == SRAM):
        why = "its tiling overflows SRAM" if servers[0]["tiling"] else "no tiling fits in SRAM"
    return np.broadcast_to(np.where(times.runs, times.total_ns, np.nan), len(servers)), why


def _machine(servers: Sequence[Mapping[str, Any]]) -> ServerMachine:
    def column(name: str) -> Any:
        values = [server[name] for server in servers]
        return values[0] if all(value == values[0] for value in values) else values

    hardware = Hardware(**{name: column(name) for name in HARDWARE}, rates=servers[0]["rates"])
    inputs = {name: column(name) for name in (*SERVER_INPUTS, "split_k")}
    tiling = dict(zip(TILING, servers[0]["tiling"] or (), strict=False))
    return ServerMachine.of(hardware, **(inputs | tiling))
