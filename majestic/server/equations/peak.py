"""The time against the server's limits: its floor, its peak, and the roofline."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats, exact_product
from majestic.server.equations._registry import Flags, equation, plain, share
from majestic.server.rates import Positions, RateTable, by_type


@equation(plain)
def macs(count: Floats, m: Floats, k: Floats, n: Floats) -> NDArray[Any]:
    """Exact at any size."""
    return exact_product(count, m, k, n)


@equation(plain)
def flops(count: Floats, m: Floats, k: Floats, n: Floats) -> Floats:
    """Two per MAC."""
    return 2 * count * m * k * n


@equation()
def is_masked(unmasked_share: Floats) -> Flags:
    return unmasked_share < 1


@equation(where="is_masked", otherwise="flops")
def unmasked_flops(flops: Floats, unmasked_share: Floats) -> Floats:
    return flops * unmasked_share


@equation(plain)
def macs_per_cycle(span: Floats, span_cycles: Floats, rate_factor: Floats) -> Floats:
    """One MIND's rate over its chunks of K."""
    return span / span_cycles * rate_factor


@equation()
def peak_macs_per_cycle(rates: RateTable, compute_type: Positions, rate_factor: Floats) -> Floats:
    return by_type(rates, compute_type, lambda _, rate: rate.max()) * rate_factor


@equation(plain)
def rate_clamped(span: Floats, depth: Floats, rates: RateTable, compute_type: Positions) -> Flags:
    """Whether a chunk of K lies outside the rate table."""
    shortest = np.where(span % depth > 0, span % depth, depth)
    return by_type(rates, compute_type, lambda k, _: (shortest < k[0]) | (depth > k[-1])) > 0


@equation(plain)
def tflops(unmasked_flops: Floats, total_ns: Floats) -> Floats:
    """Useful TFLOP/s achieved."""
    return unmasked_flops / total_ns / 1e3


@equation(plain)
def peak_tflops(slots: Floats, peak_macs_per_cycle: Floats, clock_ghz: Floats) -> Floats:
    """TFLOP/s with every slot at the table's highest rate."""
    return 2 * slots * peak_macs_per_cycle * clock_ghz / 1e3


@equation()
def peak_ns(unmasked_flops: Floats, peak_tflops: Floats) -> Floats:
    """The time that the work alone would take at the peak."""
    return unmasked_flops / (1e3 * peak_tflops)


@equation(plain)
def floor_ns(peak_ns: Floats, memory_ns: Floats) -> Floats:
    """The time that no tiling, overlap or multicast can beat."""
    return np.maximum(peak_ns, memory_ns)


@equation(plain)
def floor(peak_ns: Floats, memory_ns: Floats) -> NDArray[np.str_]:
    """What sets `floor_ns`: compute or memory."""
    return np.where(memory_ns > peak_ns, "memory", "compute")


@equation(share)
def utilization(tflops: Floats, peak_tflops: Floats) -> Floats:
    """The share of the peak: occupancy × tile_fill × rate_efficiency × busy_share."""
    return tflops / peak_tflops


@equation(share)
def occupancy(tasks: Floats, passes: Floats, slots: Floats) -> Floats:
    """The share of slots that hold a task, over all passes."""
    return tasks / (passes * slots)


@equation(share)
def tile_fill(flops: Floats, tasks: Floats, rows: Floats, cols: Floats, span: Floats) -> Floats:
    """The share of MACs that are not padding."""
    return flops / (2 * tasks * rows * cols * span)


@equation(share)
def rate_efficiency(macs_per_cycle: Floats, peak_macs_per_cycle: Floats) -> Floats:
    """The rate at this K, over the table's highest."""
    return macs_per_cycle / peak_macs_per_cycle


@equation(share)
def busy_share(compute_ns: Floats, total_ns: Floats) -> Floats:
    """The share of the time that is spent computing."""
    return compute_ns / total_ns


@equation(plain)
def ideal_intensity(unmasked_flops: Floats, ideal_bytes: Floats) -> Floats:
    """FLOP per byte with each number moved once, C in FP32."""
    return unmasked_flops / ideal_bytes


@equation(where="multicast", otherwise="tile_bytes")
def mean_task_bytes(link_ns: Floats, task_gbps: Floats, link_tasks: Floats) -> Floats:
    return link_ns * task_gbps / link_tasks


@equation(plain)
def tiled_intensity(flops: Floats, tasks: Floats, mean_task_bytes: Floats) -> Floats:
    """Useful FLOP per byte that the tasks move."""
    return flops / (tasks * mean_task_bytes)


@equation(plain)
def links_gbps(slots: Floats, full_link_tasks: Floats, bandwidth_gbps: Floats) -> Floats:
    """The total bandwidth of the links that serve the AIUs in use."""
    return slots / full_link_tasks * bandwidth_gbps


@equation(plain)
def ridge(peak_tflops: Floats, links_gbps: Floats) -> Floats:
    """FLOP per byte at which the links just feed the peak."""
    return 1e3 * peak_tflops / links_gbps
