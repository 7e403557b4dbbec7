import numpy as np
import pytest
from hypothesis import given, settings

from majestic import Hardware, InputError, best_tiling, estimate
from tests.server.walk import designs


def untiled(design):
    return {name: value for name, value in design.items() if not name.startswith("tile_")}


def brute_force(**inputs):
    """Every tiling that could fit in 20 MiB, with no pruning by the matrix's size."""
    sides = [(128 * i, 128 * j) for i in range(1, 161) for j in range(1, 160 // i + 1)]
    tile_m, tile_n = np.array(sides).T[:, :, None]
    depths = [*range(64, inputs["k"], 64), inputs["k"]]
    every = estimate(**inputs, tile_m=tile_m, tile_n=tile_n, tile_k=depths)
    least_ns = every.total_ns[every.fits].min()
    return least_ns, every.hex_bytes[every.fits & (every.total_ns <= least_ns * (1 + 1e-12))].min()


def test_the_vendors_example():
    best = best_tiling(4096, 4096, 4096, type_b="FP8", aius=8)
    assert (best.tile_m, best.tile_n, best.tile_k) == (128, 128, 2048)
    assert (round(best.total_ns), best.hex_bytes) == (14_839, 6.5 * 2**20)


@settings(max_examples=150)
@given(designs().map(untiled))
def test_equals_brute_force_and_fits(design):
    best = best_tiling(**design)
    least_ns, least_bytes = brute_force(**design)
    assert best.fits
    assert best.total_ns == pytest.approx(least_ns, rel=1e-11)
    assert best.hex_bytes == least_bytes


def test_a_broadcast_equals_its_scalar_calls():
    m, k, n = np.random.default_rng(1).integers(1, 40_000, (3, 700))
    sram_mib, types = np.array([[1.5], [30]]), np.array([["FP8"], ["BF16"]])
    together = best_tiling(m, k, n, type_a=types, hardware=Hardware(sram_mib=sram_mib))
    for i in range(2):
        for j in range(0, 700, 23):
            hardware = Hardware(sram_mib=sram_mib[i, 0])
            alone = best_tiling(m[j], k[j], n[j], type_a=types[i, 0], hardware=hardware)
            for name in ("tile_m", "tile_n", "tile_k", "total_ns"):
                assert getattr(together, name)[i, j] == getattr(alone, name)


def test_follows_another_tile_step():
    best = best_tiling(96, 64, 96, hardware=Hardware(tile_step=[32, 96]))
    assert best.tile_m.tolist() == [32, 96]


def test_where_nothing_fits_it_says_what_would():
    with pytest.raises(InputError, match=r"needs 768 KiB .* largest buffer is C, at 512 KiB"):
        best_tiling(512, 512, 512, hardware=Hardware(sram_mib=[12, 0.7]))
    assert best_tiling(512, 512, 512, hardware=Hardware(sram_mib=0.75)).fits


def test_a_boundless_search_is_refused():
    roomy = Hardware(sram_mib=1024, tile_step=16, minds_per_hex=1)
    with pytest.raises(InputError, match="past the search's limit of 1,000,000"):
        best_tiling(10**6, 64, 10**6, hardware=roomy)
