"""The time, as named terms and one rule for which of them overlap."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats
from majestic.core.units import MIB
from majestic.server.equations._registry import TERMS, Flags, equation, plain, term

Terms: TypeAlias = Mapping[str, Floats]
"""Nanoseconds by the name of each term."""
Given: TypeAlias = Callable[..., Any]
"""`Design.given`: the same design with some quantities overridden."""


# The busiest link. Tasks fill the first MINDs first, so it is the first link.


@equation()
def shares_links(minds_per_link: Floats) -> Flags:
    return minds_per_link > 1


@equation()
def full_link_tasks(slots: Floats, minds_per_link: Floats) -> Floats:
    """Tasks on the busiest link in a full pass."""
    return np.minimum(slots, minds_per_link)


@equation(where="shares_links", otherwise=1)
def last_link_tasks(last_pass_tiles: Floats, minds_per_link: Floats) -> Floats:
    """Tasks on the busiest link in the last pass."""
    return np.minimum(last_pass_tiles, minds_per_link)


@equation(where="shares_links", otherwise="passes")
def link_tasks(passes: Floats, full_link_tasks: Floats, last_link_tasks: Floats) -> Floats:
    """Tasks on the busiest link over all passes."""
    return (passes - 1) * full_link_tasks + last_link_tasks


@equation()
def multicast_bytes(
    down: Floats,
    across: Floats,
    rows: Floats,
    cols: Floats,
    span: Floats,
    a_moved_width: Floats,
    b_moved_width: Floats,
    task_c_bytes: Floats,
) -> Callable[[Floats], Floats]:
    """What g tasks move when they form the best block of p by h/p tiles, with p not rounded.

    (g/h)·(p·A + (h/p)·B) + g·C, where h = min(g, down·across) and p = √(h·B/A) within the matrix.
    """
    a, b, in_one_gemm = rows * a_moved_width, cols * b_moved_width, down * across
    b_per_a = b / np.maximum(a, 1e-30)  # Where A does not move, the tallest block is the best.

    def moved_by(g: Floats) -> Floats:
        h = np.minimum(g, in_one_gemm)
        p = np.minimum(np.maximum(np.sqrt(h * b_per_a), h / across), np.minimum(down, h))
        p = np.maximum(p, 1)
        return g * ((p * a / h + b / p) * span + task_c_bytes)

    return moved_by


@equation()
def task_gbps(bandwidth_gbps: Floats, unmasked_share: Floats) -> Floats:
    """The pace of a task's bytes over a link, since those that a mask hides are skipped."""
    return bandwidth_gbps / unmasked_share


@equation()
def unicast_link_ns(link_tasks: Floats, tile_bytes: Floats, task_gbps: Floats) -> Floats:
    return link_tasks * (tile_bytes / task_gbps)


@equation(plain, where="multicast", otherwise="unicast_link_ns")
def link_ns(
    multicast_bytes: Callable[[Floats], Floats],
    passes: Floats,
    full_link_tasks: Floats,
    last_link_tasks: Floats,
    task_gbps: Floats,
) -> Floats:
    """What the busiest link carries over all passes, at its bandwidth."""
    full_bytes, last_bytes = multicast_bytes(full_link_tasks), multicast_bytes(last_link_tasks)
    return ((passes - 1) * full_bytes + last_bytes) / task_gbps


# Memory. Each byte crosses once, however many tiles use it.


@equation()
def sxm_bytes(aius: Floats, sxm_mib_per_aiu: Floats) -> Floats:
    """The room for what stays on chip between GEMMs."""
    return aius * sxm_mib_per_aiu * MIB


@equation()
def whole_b_bytes(count: Floats, k: Floats, n: Floats, b_moved_width: Floats) -> Floats:
    return count * b_moved_width * k * n


@equation()
def activation_bytes(
    count: Floats, m: Floats, k: Floats, n: Floats, a_moved_width: Floats, c_moved_width: Floats
) -> Floats:
    """The bytes of A and C: A comes from the GEMM before, and C goes to the next."""
    return count * m * (a_moved_width * k + c_moved_width * n)


@equation()
def ideal_bytes(activation_bytes: Floats, whole_b_bytes: Floats) -> Floats:
    """Each number of A, B and C moved once."""
    return activation_bytes + whole_b_bytes


@equation()
def memory_bytes(
    whole_b_bytes: Floats, b_on_chip: Floats, ideal_bytes: Floats, sxm_bytes: Floats
) -> Floats:
    """The part of B that is not on chip, and at least all that SXM has no room for."""
    off_chip_bytes = whole_b_bytes * (1 - b_on_chip) if b_on_chip.any() else whole_b_bytes
    return np.maximum(off_chip_bytes, ideal_bytes - sxm_bytes)


@equation()
def memory_is_limited(memory_gbps: Floats) -> Flags:
    return np.isfinite(memory_gbps)


@equation()
def total_memory_gbps(memory_gbps: Floats, aius: Floats) -> Floats:
    return memory_gbps * aius


@equation(where="memory_is_limited")
def memory_ns(memory_bytes: Floats, total_memory_gbps: Floats) -> Floats:
    return memory_bytes / total_memory_gbps


# The terms


@term(
    "Compute",
    "passes × a task's MACs / rate / clock, at {macs_per_cycle} MACs/cycle in {compute_type} "
    "= {passes} × {pass_compute_ns}",
    overlaps=True,
)
def compute_ns(passes: Floats, pass_compute_ns: Floats) -> Floats:
    """Compute time of all passes."""
    return passes * pass_compute_ns


@term(
    "Transfer",
    "the A, B and C of {link_tasks} tasks on the busiest link, {tile_bytes} each before any "
    "multicast, / {bandwidth_gbps} GB/s, and at least the {memory_ns} that memory takes over "
    "{memory_bytes}",
    overlaps=True,
    where="memory_is_limited",
    otherwise="link_ns",
)
def transfer_ns(link_ns: Floats, memory_ns: Floats) -> Floats:
    """Transfer time of all passes."""
    return np.maximum(link_ns, memory_ns)


@equation(plain, where="memory_is_limited")
def memory_wait_ns(transfer_ns: Floats, link_ns: Floats) -> Floats:
    """The part of the transfer in which the links wait for memory."""
    return transfer_ns - link_ns


@term(
    "Reduction",
    "{link_tasks} tasks on the busiest link × {c_bytes} of partial sums × (1 + 1 / {slices} "
    "slices) / {bandwidth_gbps} GB/s",
    where="is_split",
)
def reduce_ns(link_tasks: Floats, c_bytes: Floats, slices: Floats, task_gbps: Floats) -> Floats:
    """Each MIND reads its part of every partial tile and writes that part. Adding is free."""
    return link_tasks * (c_bytes / task_gbps) * ((1 + 1 / slices) * (slices > 1))


@equation()
def has_fixed_costs(launch_ns: Floats, pass_ns: Floats) -> Flags:
    return launch_ns + pass_ns > 0


@term("Overhead", "{launch_ns} a launch + {passes} × {pass_ns} a pass", where="has_fixed_costs")
def overhead_ns(launch_ns: Floats, passes: Floats, pass_ns: Floats) -> Floats:
    """Fixed costs."""
    return launch_ns + passes * pass_ns


# How the terms combine


def _sum(*times_ns: Floats) -> Floats:
    """Terms that are a scalar zero are skipped, which saves a pass over the arrays."""
    return reduce(np.add, [ns for ns in times_ns if ns.ndim or ns] or times_ns)


@equation(plain)
def unoverlapped_ns(terms: Terms) -> Floats:
    """The time with no overlap."""
    return _sum(*terms.values())


@equation(plain)
def overlapped_ns(terms: Terms) -> Floats:
    """The time with full overlap."""
    longest_ns = reduce(np.maximum, (ns for name, ns in terms.items() if TERMS[name].overlaps))
    return _sum(longest_ns, *(ns for name, ns in terms.items() if not TERMS[name].overlaps))


@equation(plain, where="overlap", otherwise="unoverlapped_ns")
def total_ns(overlapped_ns: Floats) -> Floats:
    """The whole time."""
    return overlapped_ns


@equation(plain)
def bottleneck(terms: Terms, memory_ns: Floats, link_ns: Floats) -> NDArray[np.str_]:
    """The longest term; `memory` where that is a transfer which memory holds up."""
    longest = np.array(list(terms))[np.argmax(np.broadcast_arrays(*terms.values()), axis=0)]
    return np.where((longest == "transfer") & (memory_ns > link_ns), "memory", longest)


# Single passes, and the same work on one MIND


@equation(plain)
def pass_transfer_ns(
    transfer_ns: Floats, link_ns: Floats, busy_minds: Floats, given: Given
) -> Floats:
    """Transfer time of the first pass. Memory stretches all passes alike."""
    return np.asarray(transfer_ns * (given(tasks=busy_minds).link_ns / link_ns))


@equation(plain)
def last_pass_transfer_ns(
    transfer_ns: Floats, link_ns: Floats, last_pass_tiles: Floats, given: Given
) -> Floats:
    """Transfer time of the last pass."""
    return np.asarray(transfer_ns * (given(tasks=last_pass_tiles).link_ns / link_ns))


@equation(plain)
def pass_total_ns(busy_minds: Floats, pass_transfer_ns: Floats, given: Given) -> Floats:
    """Time of the first pass, with the launch."""
    return np.asarray(given(tasks=busy_minds, transfer_ns=pass_transfer_ns).total_ns)


@equation(plain)
def serial_ns(given: Given) -> Floats:
    """The same tiles, unsplit, on one MIND that is alone on its link."""
    return np.asarray(given(split_k=1.0, aius=1.0, slots=1.0, minds_per_link=1.0).total_ns)


@equation(plain)
def speedup(serial_ns: Floats, total_ns: Floats) -> Floats:
    return serial_ns / total_ns
