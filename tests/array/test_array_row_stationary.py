import pytest
from hypothesis import given
from hypothesis import strategies as st

from majestic import InputError
from majestic.array import row_stationary
from majestic.array.published import eyeriss_cases

EYERISS = [(154, 0.42, 16.5), (135, 0.90, 39.2), (156, 0.60, 21.8), (156, 0.45, 16), (156, 0.3, 10)]


@pytest.mark.parametrize(("case", "published"), list(zip(eyeriss_cases(), EYERISS, strict=True)))
def test_alexnet_on_eyeriss(case, published):
    active_cells, gmacs, measured_ms = published
    layer = row_stationary(**case.inputs)
    assert layer.active_cells == case.published_count == active_cells
    assert round(layer.macs / 1e9, 2) == gmacs
    assert 0.8 * measured_ms <= layer.time_ns(case.clock_mhz) / 1e6 <= measured_ms


@given(*[st.integers(1, high) for high in (15, 30, 14, 16, 20)])
def test_the_mapping_is_the_one_that_is_timed(filter_rows, output_rows, rows, cols, filters):
    layer = row_stationary(filter_rows, output_rows, rows, cols, channels=1, filters=filters)
    cells = layer.mapping()
    assert len(cells) == layer.active_cells
    assert not cells.duplicated(["row", "col"]).any()
    assert not cells.duplicated(["set", "filter_row", "output_row"]).any()
    assert cells["row"].max() < rows and cells["col"].max() < cols
    assert cells["set"].nunique() == layer.sets_at_once <= filters
    assert layer.macs <= layer.cycles * layer.active_cells
    assert 0 < layer.utilization <= 1


def test_a_wide_set_is_cut_and_stacked():
    cells = row_stationary(5, 27, channels=1, filters=1).mapping().set_index(["row", "col"])
    assert cells.loc[(5, 0), ["filter_row", "output_row"]].tolist() == [0, 14]
    assert (9, 12) in cells.index and (9, 13) not in cells.index


def test_arrays_equal_scalar_calls_and_never_overflow():
    big = {"channels": 10**9, "filters": 10**9, "batch": 10**9}
    frame = row_stationary([3, 12 * 10**7], [13, 14 * 10**7], **big).to_frame()
    assert frame["cycles"][0] == row_stationary(3, 13, **big).cycles == 10**27 // 4 * 39
    assert frame["cycles"][1] * 168 == frame["macs"][1] == 10**27 * (168 * 10**14) ** 2


def test_bad_input_is_named():
    with pytest.raises(InputError, match=r"channels must.*got 0"):
        row_stationary(3, 13, channels=0, filters=1)
    with pytest.raises(InputError, match="rows × cols"):
        row_stationary(3, 13, 10**6, 10**6, channels=1, filters=1).mapping()
