from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from majestic import InputError
from majestic.array import systolic
from majestic.array.published import published_agreement, tpu_cases
from majestic.array.schedule import DATAFLOWS

SCALESIM = Path(__file__).parent / "scalesim"

sides = st.integers(1, 300) | st.integers(1, 10**9)
cases = st.fixed_dictionaries(
    {
        "m": sides,
        "k": sides,
        "n": sides,
        "rows": st.integers(1, 512),
        "cols": st.integers(1, 512),
        "dataflow": st.sampled_from(DATAFLOWS),
        "hide_load": st.booleans(),
        "weight_bytes_per_cycle": st.floats(0.5, 1e6),
        "packing": st.sampled_from([1, 2, 4, 8]),
        "sparse": st.booleans(),
    }
)


def assert_matches_scalesim(rows, m, k, n):
    got = systolic(m, k, n, rows["rows"], rows["cols"], rows["dataflow"])
    # SCALE-Sim reports its last cycle's index, and pads the `os` writes of every fold.
    extra_writes = got.folds * (rows["rows"] + rows["cols"]) * (rows["dataflow"] == "os")
    np.testing.assert_array_equal(got.cycles - 1, rows["cycles"])
    np.testing.assert_array_equal(got.a_reads, rows["sram_a_reads"])
    np.testing.assert_array_equal(got.b_reads, rows["sram_b_reads"])
    np.testing.assert_array_equal(got.c_writes + extra_writes, rows["sram_c_writes"])


def test_every_scalesim_gemm():
    rows = pd.read_csv(SCALESIM / "scalesim_gemm.csv")
    assert len(rows) == 153
    assert_matches_scalesim(rows, rows["m"], rows["k"], rows["n"])


def test_every_scalesim_convolution():
    rows = pd.read_csv(SCALESIM / "scalesim_conv.csv")
    assert len(rows) == 21
    window = rows["filter_h"] * rows["filter_w"] * rows["channels"]
    assert_matches_scalesim(rows, rows["ofmap_h"] * rows["ofmap_w"], window, rows["filters"])


def test_the_tpu_example():
    small, large = (systolic(**case.inputs) for case in tpu_cases())
    assert (small.rows, small.folds, large.rows, large.folds) == (256, 9, 512, 4)
    assert small.time_ns(700) == pytest.approx(18_000, rel=0.05)
    assert large.time_ns(700) == pytest.approx(32_000, rel=0.05)
    assert published_agreement()["model_ns"][0] == small.time_ns(700)


def test_a_hidden_load_leaves_only_fill_and_drain():
    lengths = np.array([1, 10, 1000])
    got = systolic(lengths, 64, 48, 32, 16, "ws", hide_load=True)
    np.testing.assert_allclose(got.utilization, lengths / (lengths + 32 + 16 - 2))


@pytest.mark.parametrize(
    ("dataflow", "hide_load", "rate", "cycles"),
    [
        ("ws", False, 1, 32 + 20),  # The 32 weights arrive, and only then does the fold run.
        ("ws", True, 1, 32),
        ("ws", True, 2, 20),
        ("ws", False, 1000, 8 + 20),
        ("os", False, 1, 2 * 32),
        ("is", False, 1, 3 * (8 + 32)),
        ("ws", True, 32 / 49, 49),  # 32 / (32 / 49) is a little over 49 in floating point.
    ],
)
def test_a_weight_bandwidth(dataflow, hide_load, rate, cycles):
    got = systolic(10, 8, 4, 8, 4, dataflow, hide_load=hide_load, weight_bytes_per_cycle=rate)
    assert got.cycles == cycles


@pytest.mark.parametrize("dataflow", DATAFLOWS)
def test_the_what_ifs_shorten_k(dataflow):
    plain = systolic(100, 4096, 70, 16, 8, dataflow)
    both = systolic(100, 4096, 70, 16, 8, dataflow, packing=2, sparse=True)
    assert both.cycles == systolic(100, 1024, 70, 16, 8, dataflow).cycles
    assert both.speedup == pytest.approx(plain.cycles / both.cycles)
    assert (both.a_reads, 2 * both.b_reads) == (plain.a_reads, plain.b_reads)


def test_sparsity_keeps_two_of_a_partial_group_and_pays_for_indices():
    kept = systolic(1, np.arange(1, 9), 1, sparse=True).stream_length
    assert kept.tolist() == [1, 2, 2, 2, 3, 4, 4, 4]
    fetched = systolic(1, 16, 4, 8, 4, "ws", hide_load=True, weight_bytes_per_cycle=1, sparse=True)
    assert fetched.cycles == 32 * 1.25


@given(cases, st.booleans())
def test_the_split_sums_to_the_cycles_and_utilisation_is_a_share(case, limited):
    got = systolic(**case | ({} if limited else {"weight_bytes_per_cycle": None}))
    parts = [got.useful_cycles, got.padding_cycles, got.fill_drain_cycles, got.loading_cycles]
    assert min(parts) >= 0
    assert sum(parts) == pytest.approx(got.cycles, rel=1e-12)
    assert 0 < got.utilization <= 1
    kept = got.k // 4 * 2 + min(got.k % 4, 2) if case["sparse"] else got.k
    capacity = got.cycles * got.rows * got.cols * case["packing"]
    assert got.utilization == pytest.approx(got.m * kept * got.n / capacity, rel=1e-12, abs=0)


@given(st.lists(cases, min_size=2, max_size=3))
def test_arrays_equal_scalar_calls(several):
    together = systolic(**{key: [case[key] for case in several] for key in several[0]})
    for row, case in zip(together.to_frame().to_dict("records"), several, strict=True):
        alone = systolic(**case)
        assert row == {column: getattr(alone, column) for column in row}


def test_counts_are_exact_python_integers_at_the_limit():
    side = 10**9 - 1
    got = systolic(side, side, side, 1, 1, "ws")
    assert (got.cycles, got.a_reads, got.c_writes) == (side**2 * (side + 1), side**3, side**3)
    assert got.to_frame()["cycles"][0] == got.cycles
    small = systolic(3, 4, 5)
    assert [type(x) for x in (small.cycles, small.utilization, small.dataflow)] == [int, float, str]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"m": 0}, "m must.*got 0"),
        ({"rows": 2.5}, "rows must.*got 2.5"),
        ({"dataflow": "rs"}, "dataflow must.*'rs'"),
        ({"packing": 3}, "packing must.*got 3"),
        ({"weight_bytes_per_cycle": 0}, "weight_bytes_per_cycle must.*got 0"),
        ({"k": 10**9, "cols": 10**9, "weight_bytes_per_cycle": 1}, "weight_bytes_per_cycle.*2.52"),
        ({"m": [1, 2], "n": [1, 2, 3]}, r"m \(2,\), n \(3,\)"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        systolic(**{"m": 8, "k": 8, "n": 8} | change)
