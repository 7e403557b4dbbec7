"""A slow and obvious model of the server, one tile at a time, and random inputs for it."""

import math
from collections import Counter
from functools import cache
from itertools import pairwise

from hypothesis import strategies as st

from majestic import Hardware, RateTable

BITS = {"BF16": 16, "FP16": 16, "FP8": 8, "INT8": 8, "INT4": 4, "MXFP4": 4.25, "NVFP4": 4.5}
# Rises and falls, so that the deepest chunk is not always the best.
BUMPY = RateTable("bumpy", bf16=((100, 900), (300, 4000), (700, 1500)), fp8=((64, 5000),),
                  int4=((64, 9000), (200, 3000), (900, 8000)))  # fmt: skip


def look_up(points, k):
    if k <= points[0][0]:
        return points[0][1]
    for (k0, rate0), (k1, rate1) in pairwise(points):
        if k <= k1:
            return rate0 + (rate1 - rate0) * (k - k0) / (k1 - k0)
    return points[-1][1]


def least_block_bytes(a_bytes, b_bytes, sharers, down, across):
    """The A and B of the best block of `sharers` tiles, by a ternary search for its height."""
    low, high = max(1, sharers / across), min(down, sharers)

    def moved(height):
        return height * a_bytes + sharers / height * b_bytes

    for _ in range(80):
        third = (high - low) / 3
        better_low = moved(low + third) < moved(high - third)
        low, high = (low, high - third) if better_low else (low + third, high)
    return moved(low)


def walk(m, k, n, tile_m, tile_n, tile_k, type_a, type_b, aius, count, overlap, edge,
         bandwidth_scope, memory_gbps, hardware, split_k=1, multicast=False,
         b_on_chip=0):  # fmt: skip
    h, a, b = hardware, BITS[type_a] / 8, BITS[type_b] / 8
    rows, cols = (min(tile_m, m), min(tile_n, n)) if edge == "clip" else (tile_m, tile_n)
    points = h.rates.fp8 if "FP8" in (type_a, type_b) else h.rates.bf16
    if type_a == type_b:
        points = getattr(h.rates, type_a.lower()) or points
    tops, lefts = range(0, m, tile_m), range(0, n, tile_n)
    tiles = [(gemm, i, j) for gemm in range(count) for i in tops for j in lefts]
    minds = [
        (aiu, tile, hex_, mind)
        for aiu in range(aius)
        for tile in range(h.tiles_per_aiu)
        for hex_ in range(h.hexes_per_tile)
        for mind in range(h.minds_per_hex)
    ]
    address_length = ["server", "aiu", "tile", "hex", "mind"].index(bandwidth_scope)

    @cache
    def link_bytes(tasks, span):
        a_bytes, b_bytes, c_bytes = rows * span * a, cols * span * b, 4 * rows * cols
        if not multicast:
            return tasks * (a_bytes + b_bytes + c_bytes)
        sharers = min(tasks, len(tops) * len(lefts))
        block = least_block_bytes(a_bytes, b_bytes, sharers, len(tops), len(lefts))
        return tasks / sharers * block + tasks * c_bytes

    def run(minds, aius, split_k):
        span = math.ceil(k / split_k)
        starts, depth = range(0, k, span), min(tile_k or span, span)
        tasks = [(tile, start) for tile in tiles for start in starts]
        task_ns = 0
        for start in range(0, span, depth):
            chunk = min(depth, span - start)
            rate = look_up(points, chunk) * h.rate_scale * h.cores_per_mind / 4
            task_ns += rows * cols * chunk / rate / h.clock_ghz
        passes = compute_ns = transfer_ns = reduce_ns = 0
        for first in range(0, len(tasks), len(minds)):
            busy = minds[: len(tasks) - first]
            on_link = max(Counter(mind[:address_length] for mind in busy).values())
            passes += 1
            compute_ns += task_ns
            transfer_ns += link_bytes(on_link, span) / h.bandwidth_gbps
            if len(starts) > 1:
                part_bytes = 4 * rows * cols / len(starts)
                reduce_ns += on_link * (len(starts) * part_bytes + part_bytes) / h.bandwidth_gbps
        free_bytes = aius * h.tiles_per_aiu * h.sxm_mib * 2**20 - count * (m * k * a + 4 * m * n)
        b_bytes = count * k * n * b
        moved_bytes = b_bytes - min(b_on_chip * b_bytes, max(free_bytes, 0)) + max(-free_bytes, 0)
        wait_ns = max(moved_bytes / ((memory_gbps or 25_600 / 12) * aius) - transfer_ns, 0)
        transfer_ns += wait_ns
        overhead_ns = h.launch_ns + passes * h.pass_ns
        main_ns = max(compute_ns, transfer_ns) if overlap else compute_ns + transfer_ns
        buffers = math.ceil(tile_m * depth * a) + math.ceil(tile_n * depth * b)
        return {
            "tiles": len(tiles),
            "passes": passes,
            "compute_ns": compute_ns,
            "transfer_ns": transfer_ns,
            "memory_wait_ns": wait_ns,
            "reduce_ns": reduce_ns,
            "overhead_ns": overhead_ns,
            "total_ns": main_ns + reduce_ns + overhead_ns,
            "hex_bytes": h.tiles_per_mind * h.minds_per_hex * (buffers + 4 * tile_m * tile_n),
        }

    walked = run(minds, aius, split_k)
    return walked | {
        "speedup": run(minds[:1], 1, 1)["total_ns"] / walked["total_ns"],
        "fits": walked["hex_bytes"] <= h.sram_mib * 2**20,
    }


HARDWARE = st.builds(
    Hardware,
    cores_per_mind=st.integers(1, 8),
    minds_per_hex=st.integers(2, 5),
    hexes_per_tile=st.integers(1, 12),
    tiles_per_aiu=st.integers(1, 4),
    tiles_per_mind=st.integers(1, 3),
    clock_ghz=st.floats(0.5, 2),
    bandwidth_gbps=st.floats(10, 2000),
    sram_mib=st.floats(2, 20),
    sxm_mib=st.just(48) | st.floats(0, 20),
    rate_scale=st.floats(0.25, 4),
    launch_ns=st.just(0) | st.floats(0, 5000),
    pass_ns=st.just(0) | st.floats(0, 1000),
    rates=st.sampled_from([Hardware().rates, BUMPY]),
)


def designs(hardware=True):
    types, side = (
        st.sampled_from(["BF16", "FP8", "INT4", *BITS]),
        st.sampled_from([128, 256, 384, 512]),
    )
    return st.fixed_dictionaries(
        {
            "m": st.integers(1, 5000),
            "k": st.integers(1, 12000),
            "n": st.integers(1, 5000),
            "tile_m": side,
            "tile_n": side,
            "tile_k": st.none() | st.integers(20, 3000),
            "type_a": types,
            "type_b": types,
            "aius": st.integers(1, 12),
            "count": st.integers(1, 4),
            "overlap": st.booleans(),
            "edge": st.sampled_from(["pad", "clip"]),
            "bandwidth_scope": st.sampled_from(["mind", "hex", "tile", "aiu", "server"]),
            "memory_gbps": st.sampled_from([None, math.inf]) | st.floats(10, 5000),
            "b_on_chip": st.just(0) | st.floats(0, 1),
            "split_k": st.just(1) | st.integers(1, 12),
            "multicast": st.booleans(),
            "hardware": st.just(Hardware()) | HARDWARE if hardware else st.just(Hardware()),
        }
    )
