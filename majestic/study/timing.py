"""A job, and its time on several servers at once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from majestic._checks import Floats, InputError
from majestic._settings import Number
from majestic.server import Estimate, Hardware, Tiling
from majestic.server.design import Design, checked_design
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import PER_GEMM, SERVER_INPUTS
from majestic.server.search import search, smallest
from majestic.workload import Gemm, Model
from majestic.workload.timing import Columns, Workload, columns, launches, resolve

STEP = ("phase", "batch", "tokens", "logits", "weights", "activations", "kv")
SHARE = Number("Share", "A job's part of today's time", 0, 1e12, integral=False)

_BLOCK_ROWS = 100


class Job:
    """A workload, and its `share` of today's time.

    Args:
        workload: Whatever `workload.estimate` takes, or one Gemm.
        name: What messages call it.
        keywords: As for `workload.estimate`, such as `phase`, `batch`, `weights` or `aius`.
    """

    def __init__(
        self, workload: Workload | Gemm, share: float = 1.0, *, name: str = "", **keywords: Any
    ) -> None:
        sizes = {size: keywords[size] for size in ("batch", "tokens") if size in keywords}
        source = [workload] if isinstance(workload, Gemm) else workload
        self.workload = resolve(source, dims=keywords.pop("dims", None), **sizes)
        self.share: float = SHARE.parse("share", share)
        self.name = name or (self.workload.name if isinstance(self.workload, Model) else "")
        self.keywords = keywords

    def __repr__(self) -> str:
        rest = "".join(f", {key}={value!r}" for key, value in self.keywords.items())
        return f"Job({self.name!r}, share={self.share:g}{rest})"


def rows_of(job: Job, values: Mapping[str, Any]) -> Columns:
    step = {name: values[name] for name in STEP if name in values}
    source = job.workload
    gemms = source.gemms(**step) if isinstance(source, Model) else source.gemms
    types = {name: step[name] for name in ("weights", "activations", "kv") if name in step}
    joined, _ = launches(columns(gemms, **types))
    return joined


def timed(
    rows: Columns, servers: Sequence[Mapping[str, Any]], advance: Callable[[float], object]
) -> tuple[Floats, str]:
    """The time on each server, NaN where the rows cannot run; and why they cannot.

    The servers share a rate table and any `tiling`. `advance` is told each part of the work done.
    """
    count, total_ns = len(rows["m"]), np.zeros(len(servers))
    # A search weighs splits for all of its points or for none, and they are most of the work.
    splits = np.array([server["allow_split"] for server in servers])
    for chosen in (np.flatnonzero(splits == split) for split in np.unique(splits)):
        for start in range(0, count, _BLOCK_ROWS):
            block = {name: values[start : start + _BLOCK_ROWS] for name, values in rows.items()}
            try:
                design = _design(block, [servers[i] for i in chosen.tolist()])
            except InputError as error:
                return np.full(len(servers), np.nan), str(error)
            result = Estimate(design) if servers[0]["tiling"] else search(design)
            each_ns = np.where(result.fits, result.total_ns, np.nan)
            total_ns[chosen] += (each_ns * block["repeat"]).sum(axis=1)
            advance(each_ns.size / (count * len(servers)))
    why = "its tiling overflows SRAM" if servers[0]["tiling"] else "no tiling fits in SRAM"
    return total_ns, why if np.isnan(total_ns).any() else ""


def _design(rows: Columns, servers: Sequence[Mapping[str, Any]]) -> Design:
    """Axis 0 is the server, and axis 1 the row."""

    def column(name: str) -> Any:
        values = [[server[name]] for server in servers]
        return values[0][0] if all(value == values[0] for value in values) else values

    hardware = Hardware(**{name: column(name) for name in HARDWARE}, rates=servers[0]["rates"])
    inputs = {name: column(name) for name in (*SERVER_INPUTS, "split_k")}
    inputs |= {name: np.tile(rows[name], (len(servers), 1)) for name in PER_GEMM}
    tiling = servers[0]["tiling"] or (hardware.tile_step, hardware.tile_step)
    design = checked_design(hardware, **inputs | dict(zip(Tiling._fields, tiling, strict=False)))
    # The model is lazy. Asking now tells its refusals from those of a search that is too long.
    _ = smallest(design).total_ns
    return design
