import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from majestic import Hardware, InputError, best_tiling, estimate
from majestic.server.bounds import least_ns
from majestic.server.result import design_of
from majestic.server.search import smallest, work_limit
from tests.server.walk import designs


def untiled(design):
    return {name: value for name, value in design.items() if not name.startswith("tile_")}


def brute_force(**inputs):
    """Every tiling that could fit in 20 MiB, with no pruning by the matrix's size."""
    sides = [(128 * i, 128 * j) for i in range(1, 161) for j in range(1, 160 // i + 1)]
    tile_m, tile_n = np.array(sides).T[:, :, None]
    depths = [*range(64, inputs["k"], 64), inputs["k"]]
    every = estimate(**inputs, tile_m=tile_m, tile_n=tile_n, tile_k=depths)
    best_ns = every.total_ns[every.fits].min()
    return best_ns, every.hex_bytes[every.fits & (every.total_ns <= best_ns * (1 + 1e-12))].min()


def test_the_vendors_example():
    best = best_tiling(4096, 4096, 4096, type_b="FP8", aius=8, allow_split=False)
    assert (best.tile_m, best.tile_n, best.tile_k) == (128, 128, 2048)
    assert (round(best.total_ns), best.hex_bytes) == (14_839, 6.5 * 2**20)


@settings(max_examples=150)
@given(designs().map(untiled))
def test_equals_brute_force_and_fits(design):
    best = best_tiling(**design)
    best_ns, least_bytes = brute_force(**design)
    assert best.fits
    assert best.total_ns == pytest.approx(best_ns, rel=1e-11)
    assert best.hex_bytes == least_bytes


@settings(max_examples=80)
@given(designs().map(untiled), st.sampled_from([40, 300, 1500]))
def test_with_split_k_it_equals_brute_force(design, most_m):
    design |= {"m": 1 + design["m"] % most_m, "n": 1 + design["n"] % 700}
    design["k"] = 1 + design["k"] % 3000
    best = best_tiling(**design, allow_split=True)
    splits = np.arange(1, max(1, min(design["k"] // 64, best.slots)) + 1)
    sides = 128 * np.arange(1, 14)
    tile_m, tile_n, tile_k, split_k = np.ix_(sides, sides[:7], np.arange(64, 3065, 64), splits)
    every = estimate(
        **design | {"split_k": split_k}, tile_m=tile_m, tile_n=tile_n, tile_k=tile_k
    ).to_frame(["total_ns", "hex_bytes", "split_k", "fits"])
    fitting = every[every.fits]
    fastest = fitting[fitting.total_ns <= fitting.total_ns.min() * (1 + 1e-12)]
    least = fastest.sort_values(["hex_bytes", "split_k"]).iloc[0]
    assert best.total_ns == pytest.approx(least.total_ns, rel=1e-11)
    assert (best.hex_bytes, best.split_k) == (least.hex_bytes, least.split_k)


def test_split_k_puts_idle_minds_to_work_only_where_it_is_allowed():
    m, k, n = [1, 32, 128], [8192, 28672, 65536], [28672, 8192, 128]
    found = best_tiling(m, k, n, allow_split=[[False], [True]])
    expected_us = [[51.9, 175, 400], [22.2, 22.1, 1.42]]
    np.testing.assert_allclose(found.total_ns / 1e3, expected_us, rtol=4e-3)
    assert found.split_k.tolist() == [[1, 1, 1], [10, 36, 1024]]


def test_a_search_too_large_for_one_block_equals_its_splits_one_by_one():
    inputs = {"m": 700, "k": 30_000, "n": 900, "hardware": Hardware(tile_step=16)}
    best = best_tiling(**inputs, allow_split=True)
    each = best_tiling(**inputs, split_k=np.arange(1, 469))
    assert best.total_ns == pytest.approx(each.total_ns.min(), rel=1e-11)


def test_a_limit_on_work_covers_all_searches_together():
    with work_limit(300):
        best_tiling(4096, 4096, 4096, allow_split=False)
        with pytest.raises(InputError, match="limit of 300 tilings"):
            [best_tiling(4096, 4096, 4096, allow_split=False) for _ in range(3)]
    assert best_tiling([4096] * 9, 4096, 4096).fits.all()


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
        best_tiling(10**9, 64, 10**9, hardware=roomy)


def test_many_points_that_share_a_k_get_the_tilings_that_each_gets_alone():
    m, k = np.arange(1, 13) ** 3, np.array([[700], [4096], [130]])
    together = best_tiling(m, k, 3000, allow_split=True)
    for row, column in np.ndindex(together.shape):
        alone = best_tiling(m[column], k[row, 0], 3000, allow_split=True)
        for name in ("total_ns", "hex_bytes"):
            assert getattr(together, name)[row, column] == pytest.approx(getattr(alone, name))


@pytest.mark.parametrize("edge", ["pad", "clip"])
@pytest.mark.parametrize("overlap", [False, True])
def test_a_long_sweep_with_split_k_equals_its_points_one_by_one(overlap, edge):
    m, memory_gbps = np.c_[[1, 2, 100, 129]], np.geomspace(300, 100_000, 8)
    inputs = {"k": 4096, "n": 40_000, "allow_split": True, "overlap": overlap, "edge": edge}
    sweep = best_tiling(m, memory_gbps=memory_gbps, **inputs).to_frame()
    assert sweep.hex_bytes.nunique() > 1
    for row in sweep.itertuples():
        one = best_tiling(row.m, memory_gbps=row.memory_gbps, **inputs)
        assert all(getattr(one, x) == getattr(row, x) for x in ("total_ns", "hex_bytes", "split_k"))


@settings(max_examples=100)
@given(designs().map(untiled))
def test_no_tile_beats_the_bound_that_rules_a_split_out(design):
    bound_ns = least_ns(smallest(design_of(estimate(**design, tile_m=128, tile_n=128))))
    assert bound_ns <= brute_force(**design)[0] * (1 + 1e-9)
