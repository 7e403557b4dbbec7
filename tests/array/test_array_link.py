import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from majestic import InputError
from majestic.array import link


def test_the_published_example():
    assert link(256, 100, 8, shared=[False, True]).required_bandwidth.tolist() == [10.24, 20.48]
    assert link(256, 100, value_bytes=1).bandwidth == 2.56


def test_a_starved_array():
    # A 1,024-byte vector takes 128 cycles to arrive, and its product takes 100.
    got = link(n=256, mvm_cycles=100, bandwidth=8)
    assert got.utilization == pytest.approx(100 / 128)
    assert got.throughput == pytest.approx(1 / 128)
    assert got.output_per_cycle == pytest.approx(2)
    assert (got.balance_n, got.bound) == (200, "link bandwidth")


@given(st.integers(1, 10**9), st.floats(0.01, 1e6), st.floats(1e-3, 1e6), st.booleans())
def test_the_slower_of_link_and_array_sets_the_pace(n, mvm_cycles, bandwidth, shared):
    got = link(n, mvm_cycles, bandwidth, shared)
    assert 1 / got.throughput == pytest.approx(max(mvm_cycles, (4 + 4 * shared) * n / bandwidth))
    assert 0 < got.utilization <= 1
    assert link(n, mvm_cycles, got.required_bandwidth, shared).balance_n == pytest.approx(n)


def test_an_oblong_array_takes_in_its_rows_and_gives_out_its_columns():
    wide = link(16, 100, 1000, shared=[False, True], cols=1024)
    assert wide.required_bandwidth.tolist() == [40.96, 41.6]
    assert wide.output_per_cycle.tolist() == [10.24, 10.24]
    tall = link(1024, 100, 1000, shared=[False, True], cols=16)
    assert tall.required_bandwidth.tolist() == [40.96, 41.6]
    assert tall.output_per_cycle.tolist() == [0.16, 0.16]
    # Half the bandwidth that it needs balances an array of half its sides.
    assert link(16, 100, 20.8, shared=True, cols=1024).balance_n == pytest.approx(8)


def test_each_curve_holds_its_exact_plateau():
    curves = link(256, 100, 8).by_bandwidth([30, 100])
    knees = curves[curves["plateau"]]
    assert knees["bandwidth"].tolist() == [1024 / 30, 10.24]
    assert knees["throughput"].tolist() == curves.groupby("mvm_cycles")["throughput"].max().tolist()


def test_output_rises_to_the_balance_point_and_then_is_flat():
    curve = link(256, 77, 9).by_size()
    assert curve["n"][curve["balance"]].tolist() == [173.25]
    assert (curve["n"].min(), curve["n"].max()) == (32, 1024)
    rising = curve["n"] <= 173.25
    assert ((curve["bound"] == "array size") == rising).all()
    np.testing.assert_allclose(curve["output_per_cycle"], np.where(rising, curve["n"] / 77, 9 / 4))


def test_the_maps():
    separate, shared = (link(1, 100, shared=x).utilization_map() for x in (False, True))
    assert separate.loc[8, 256] == shared.loc[16, 256] == pytest.approx(100 / 128)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 0}, "n must.*got 0"),
        ({"mvm_cycles": 0}, "mvm_cycles must.*got 0"),
        ({"bandwidth": -1}, "bandwidth must.*-1"),
        ({"shared": "maybe"}, "shared must.*maybe"),
        ({"n": [1, 2], "bandwidth": [1, 2, 3]}, "do not broadcast"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        link(**{"n": 256, "mvm_cycles": 100, "bandwidth": 8} | change)


def test_a_drawing_needs_one_case():
    with pytest.raises(InputError, match="by_size needs one value"):
        link([1, 2], 100).by_size()
