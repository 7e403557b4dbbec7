"""A slow and obvious model of the server, one tile at a time, and random inputs for it."""

from collections import Counter
from itertools import pairwise

from hypothesis import strategies as st

from majestic import Hardware, RateTable

BYTES = {"BF16": 2, "FP8": 1}
# Rises and falls, so that the deepest chunk is not always the best.
BUMPY = RateTable("bumpy", bf16=((100, 900), (300, 4000), (700, 1500)), fp8=((64, 5000),))


def look_up(points, k):
    if k <= points[0][0]:
        return points[0][1]
    for (k0, rate0), (k1, rate1) in pairwise(points):
        if k <= k1:
            return rate0 + (rate1 - rate0) * (k - k0) / (k1 - k0)
    return points[-1][1]


def walk(m, k, n, tile_m, tile_n, tile_k, type_a, type_b, aius, count, overlap, edge,
         bandwidth_scope, memory_gbps, hardware):  # fmt: skip
    h, a, b = hardware, BYTES[type_a], BYTES[type_b]
    rows, cols = (min(tile_m, m), min(tile_n, n)) if edge == "clip" else (tile_m, tile_n)
    points = h.rates.fp8 if "FP8" in (type_a, type_b) else h.rates.bf16
    depth = min(tile_k or k, k)
    tile_ns = 0
    for start in range(0, k, depth):
        chunk = min(depth, k - start)
        rate = look_up(points, chunk) * h.rate_scale * h.cores_per_mind / 4
        tile_ns += rows * cols * chunk / rate / h.clock_ghz
    move_ns = (rows * k * a + cols * k * b + 4 * rows * cols) / h.bandwidth_gbps
    tiles = [
        (gemm, i, j)
        for gemm in range(count)
        for i in range(0, m, tile_m)
        for j in range(0, n, tile_n)
    ]
    minds = [
        (aiu, tile, hex_, mind)
        for aiu in range(aius)
        for tile in range(h.tiles_per_aiu)
        for hex_ in range(h.hexes_per_tile)
        for mind in range(h.minds_per_hex)
    ]
    address_length = ["server", "aiu", "tile", "hex", "mind"].index(bandwidth_scope)

    def run(minds, aius):
        passes = compute_ns = transfer_ns = 0
        for start in range(0, len(tiles), len(minds)):
            busy = minds[: len(tiles) - start]
            passes += 1
            compute_ns += tile_ns
            transfer_ns += max(Counter(mind[:address_length] for mind in busy).values()) * move_ns
        if memory_gbps:
            once_bytes = count * (m * k * a + k * n * b + 4 * m * n)
            transfer_ns = max(transfer_ns, once_bytes / (memory_gbps * aius))
        total_ns = max(compute_ns, transfer_ns) if overlap else compute_ns + transfer_ns
        return passes, compute_ns, transfer_ns, total_ns

    passes, compute_ns, transfer_ns, total_ns = run(minds, aius)
    held = h.tiles_per_mind * h.minds_per_hex
    hex_bytes = held * (tile_m * depth * a + tile_n * depth * b + 4 * tile_m * tile_n)
    return {
        "tiles": len(tiles),
        "passes": passes,
        "compute_ns": compute_ns,
        "transfer_ns": transfer_ns,
        "total_ns": total_ns,
        "speedup": run(minds[:1], 1)[3] / total_ns,
        "hex_bytes": hex_bytes,
        "fits": hex_bytes <= h.sram_mib * 2**20,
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
    rate_scale=st.floats(0.25, 4),
    rates=st.sampled_from([Hardware().rates, BUMPY]),
)


def designs(hardware=True):
    types, side = st.sampled_from(list(BYTES)), st.sampled_from([128, 256, 384, 512])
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
            "memory_gbps": st.none() | st.floats(10, 5000),
            "hardware": st.just(Hardware()) | HARDWARE if hardware else st.just(Hardware()),
        }
    )
