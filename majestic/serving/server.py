"""The Majestic server on the same bill, each GEMM timed by the server model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from majestic import server
from majestic._checks import Floats, option, refusal
from majestic._dtypes import TYPES
from majestic._settings import Number
from majestic.server.design import Design
from majestic.server.equations.schedule import C_WIDTH
from majestic.server.inputs import INPUT_SETTINGS
from majestic.server.result import design_of
from majestic.server.tiling import TILING
from majestic.serving.bill import ATTENTION, Load, Pass, blocks
from majestic.serving.fit import LEAST_LAYER_NS
from majestic.workload.timing import checked_settings

MEMORY_GIB = Number(
    "Memory size",
    "Backing memory of all the AIUs together; the vendor gives none",
    *(0.001, 1e9),
    integral=False,
    unit="GiB",
    none="not given",
    slider=(16, 16_384),
)
LAYER_OVERHEAD_US = Number(
    "Overhead per layer",
    "The server's norms, sampling and scheduling; fitted is the lowest of the GPUs' engines",
    *(0, 1e6),
    integral=False,
    unit="µs",
    none="fitted",
    slider=(0, 256),
)


class Server:
    """The server with its backing memory, which sets no limit where it is not given.

    Args:
        memory_gbps: Its bandwidth per AIU.
        memory_gib: Its size in all.
        layer_overhead_us: For norms, sampling and scheduling. None is the lowest fitted on GPUs.
        activations, tiling, server_inputs: As for `workload.estimate`.
    """

    def __init__(
        self,
        memory_gbps: float | None = None,
        memory_gib: float | None = None,
        *,
        layer_overhead_us: float | None = None,
        activations: str = "BF16",
        tiling: Any = None,
        **server_inputs: Any,
    ) -> None:
        self.memory_gbps = INPUT_SETTINGS["memory_gbps"].parse("memory_gbps", memory_gbps)
        self.memory_gib = MEMORY_GIB.parse("memory_gib", memory_gib)
        layer_us = LAYER_OVERHEAD_US.parse("layer_overhead_us", layer_overhead_us)
        self.layer_ns: float = LEAST_LAYER_NS if layer_us is None else 1e3 * layer_us
        self.activations = option("activations", activations, TYPES)
        self._inputs = checked_settings(tiling, server_inputs)
        self._time = server.best_tiling if tiling is None else server.estimate
        self._pads = INPUT_SETTINGS["edge"].parse("edge", self._inputs.get("edge", "pad")) == "pad"
        self._hardware = self._inputs.get("hardware") or server.Hardware()
        if not isinstance(self._hardware, server.Hardware):
            raise refusal("hardware", "a Hardware", self._hardware)

    def __repr__(self) -> str:
        return f"<Server memory_gbps={self.memory_gbps}, memory_gib={self.memory_gib}>"

    @property
    def memory_bytes(self) -> float:
        return float(self.memory_gib * 2**30) if self.memory_gib else math.inf

    def user_bytes(self, load: Load) -> Floats:
        return load.kv_bytes + load.model.state_bytes()

    def notes(self, load: Load) -> Iterator[str]:
        yield "Traffic between AIUs is not modelled, nor is the server's routing to experts"
        if self.memory_gbps is None:
            yield "No bandwidth of backing memory is given, so the server's times are its best case"
        if self.memory_gib is None:
            yield "No size of backing memory is given, so the server is taken to hold everything"

    def plan(self, load: Load, rate_scales: ArrayLike | None = None) -> "Plan":
        """Tile every GEMM. `rate_scales` replaces the hardware's, along a leading axis."""
        inputs = dict(self._inputs)
        if rate_scales is not None:
            inputs["hardware"] = replace(self._hardware, rate_scale=np.c_[rate_scales])
        decode, prefill = (_fused(self._tiled(p, inputs), p) for p in (load.decode, load.prefill))
        return Plan(load, decode, prefill, self.layer_ns)

    def _tiled(self, step: Pass, inputs: dict[str, Any]) -> Design:
        rows, count = step.rows, np.round(step.rows["count"])
        m = padded_m = np.ceil((rows["m"] * rows["count"] / count).round(6))
        if self._pads:
            padded_m = np.ceil(m / self._hardware.tile_step) * self._hardware.tile_step
        # GEMMs that pad to one shape share a tiling, and most of a curve's do.
        shapes = np.stack([rows["k"], rows["n"], padded_m, count, rows["type_b"]])
        (k, n, padded_m, count, type_b), back = np.unique(shapes, axis=1, return_inverse=True)
        gemms = {"m": padded_m, "k": k, "n": n, "count": count}
        gemms["type_b"] = np.array(TYPES)[type_b.astype(int)]
        inputs = inputs | {"type_a": self.activations}
        if inputs.get("allow_split"):
            tiling = _best_by_matrix(gemms, inputs)
            del inputs["allow_split"]
            design = design_of(server.estimate(**gemms, **inputs | tiling))
        else:
            design = design_of(self._time(**gemms, **inputs))
        return design.reshaped(lambda v: v[..., back.ravel()] if v.shape[-1] > 1 else v).given(m=m)


def _best_by_matrix(gemms: dict[str, Any], inputs: dict[str, Any]) -> dict[str, Any]:
    """The best tilings of GEMMs in order of k and n.

    A search weighs every split and tile that suits any of its GEMMs, so apart is far quicker.
    """
    starts = 1 + np.flatnonzero((np.diff(gemms["k"]) != 0) | (np.diff(gemms["n"]) != 0))
    found = [
        server.best_tiling(**{name: values[rows] for name, values in gemms.items()}, **inputs)
        for rows in np.split(np.arange(len(gemms["k"])), starts)
    ]
    return {name: np.hstack([getattr(best, name) for best in found]) for name in TILING}


def _fused(d: Design, step: Pass) -> Design:
    """What fusion keeps inside a MIND crosses neither a link nor backing memory."""
    a, b = step.rows["moves_a"] * d.a_width, step.rows["moves_b"] * d.b_width
    c = step.rows["moves_c"] * C_WIDTH
    task_bytes = (d.rows * a + d.cols * b) * d.span + c * d.rows * d.cols
    ideal_bytes = d.count * ((d.m * a + d.n * b) * d.k + c * d.m * d.n)
    link_ns = d.link_ns * task_bytes / d.tile_bytes
    return d.given(link_ns=link_ns, ideal_bytes=ideal_bytes, compute_ns=d.compute_ns)


@dataclass(frozen=True)
class Plan:
    """Tilings that do not depend on backing memory, so that any bandwidth is quick to try."""

    load: Load
    decode: Design
    prefill: Design
    layer_ns: float

    @property
    def fits_sram(self) -> bool:
        return bool(self.decode.fits.all() and self.prefill.fits.all())

    def times(
        self, memory_gbps: ArrayLike | None, quantity: str = "total_ns"
    ) -> tuple[dict[str, Floats], Floats]:
        """The terms of the time per token, and the time to the first token.

        With another `quantity` of the server model, such as `link_ns`, they count that alone.
        """
        gbps = np.asarray(np.inf if memory_gbps is None else memory_gbps)

        def terms(step: Pass, design: Design) -> dict[str, Floats]:
            found = step.by_part(getattr(design.given(memory_gbps=gbps), quantity))
            if quantity == "total_ns":
                state_gbps = np.minimum(gbps * design.aius, design.links_gbps)
                found[ATTENTION] = found[ATTENTION] + step.state_bytes / state_gbps
                found["overhead"] = np.asarray(blocks(self.load.model) / 2 * self.layer_ns)
            return found

        load = self.load
        return load.with_prefills(
            terms(load.decode, self.decode), terms(load.prefill, self.prefill)
        )

    def tpot_ns(self, memory_gbps: ArrayLike | None, quantity: str = "total_ns") -> Floats:
        return np.asarray(sum(self.times(memory_gbps, quantity)[0].values()))
