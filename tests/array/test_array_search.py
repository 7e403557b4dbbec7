import numpy as np
import pytest

from majestic import InputError
from majestic.array import best_shape, systolic
from majestic.array.schedule import DATAFLOWS


@pytest.mark.parametrize("options", [{}, {"weight_bytes_per_cycle": 3, "packing": 2, "sparse": 1}])
@pytest.mark.parametrize("count", [1, 7, 40_000])
def test_every_candidate_is_the_weighted_sum_of_its_gemms(count, options):
    m, k, n, weights = np.random.default_rng(0).integers(1, 500, (4, count))
    ranked = best_shape(m, k, n, 12, weights=weights, **options)
    assert ranked["cycles"].is_monotonic_increasing and ranked["slowdown"][0] == 1
    full = ranked[ranked["full"]]
    assert set(zip(full["rows"], full["cols"], full["dataflow"], strict=True)) == {
        (rows, 12 // rows, dataflow) for rows in (1, 2, 3, 4, 6, 12) for dataflow in DATAFLOWS
    }
    for row in ranked.itertuples():
        each = systolic(m, k, n, row.rows, row.cols, row.dataflow, **options)
        assert row.cycles == (each.cycles * weights).sum()
        assert row.utilization == pytest.approx((each.useful_cycles * weights).sum() / row.cycles)


@pytest.mark.parametrize("seed", range(30))
def test_no_grid_within_the_budget_beats_the_first_of_its_dataflow(seed):
    rng = np.random.default_rng(seed)
    cells = int(rng.integers(1, 700))
    m, k, n, weights = np.ceil(2 ** rng.uniform(0, 11, (4, rng.integers(1, 5))))
    options = {"hide_load": seed % 2, "packing": 1 + seed % 3 // 2, "sparse": seed % 5 == 0}
    options["weight_bytes_per_cycle"] = [None, 0.7, 9, None][seed % 4]
    ranked = best_shape(m, k, n, cells, weights=weights, **options)
    grids = np.array([(r, c) for r in range(1, cells + 1) for c in range(1, cells // r + 1)])
    assert ranked.attrs["exhaustive"] and ranked["cells"].max() <= cells
    for flow in DATAFLOWS:
        every = systolic(m, k, n, grids[:, :1], grids[:, 1:], flow, **options).cycles @ weights
        assert ranked[ranked["dataflow"] == flow]["cycles"].iloc[0] == every.min()


def test_the_fastest_grid_need_not_fill_the_budget():
    best = best_shape(100, 1000, 3000).iloc[0]
    assert best[["rows", "cols", "dataflow", "cycles"]].tolist() == [143, 100, "is", 23_688]


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr("majestic.array.search._MOST_CASES", 5)
    assert not best_shape(100, 1000, 3000).attrs["exhaustive"]


def test_a_thin_gemm_wants_a_thin_grid():
    best = best_shape(16, 4096, 4096).iloc[0]
    assert (best["rows"], best["cols"], best["dataflow"]) == (16, 1024, "os")


def test_a_prime_budget_still_offers_a_grid_near_square():
    ranked = best_shape(4096, 4096, 4096, 10_007, dataflows="ws")
    assert ranked["cells"].max() == 10_007
    assert min(ranked["rows"][0], ranked["cols"][0]) >= 32


def test_totals_past_int64_do_not_wrap():
    ranked = best_shape(10**9, 10**9, 10**9, 1, weights=10**18, dataflows="os")
    assert ranked["cycles"].tolist() == [pytest.approx(1e45)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cells": 10**9}, "cells must.*16,777,216"),
        ({"cells": [4, 8]}, "cells must be one whole number"),
        ({"weights": -1}, "weights must.*-1"),
        ({"m": []}, "no GEMM"),
        ({"dataflows": []}, "dataflows must"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        best_shape(**{"m": 8, "k": 8, "n": 8} | change)
