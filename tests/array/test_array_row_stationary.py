from collections import Counter
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from majestic import InputError
from majestic.array import energy, row_stationary
from majestic.array.comparison import energy_by_dataflow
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


def walk(
    rows,
    cols,
    *,
    filter_rows,
    filter_cols,
    output_rows,
    output_cols,
    channels,
    filters,
    batch,
    stride,
    dilation,
    groups,
):
    """Run every MAC of every cell, and count each value as it moves."""
    tally, in_buffer = Counter(), set()

    def fetch(value, in_piece, in_cell):
        if value in in_cell:
            return
        tally["register"] += 1
        tally["neighbour" if value in in_piece else "buffer"] += 1
        tally["dram"] += value not in in_buffer
        for place in (in_cell, in_piece, in_buffer):
            place.add(value)

    tops, lefts = range(0, filter_rows, rows), range(0, output_rows, cols)
    for image, f, c, top, left in product(
        range(batch), range(filters), range(channels), tops, lefts
    ):
        in_piece, group = set(), f // (filters // groups)
        band = range(top, min(top + rows, filter_rows))
        for y, i in product(range(left, min(left + cols, output_rows)), band):
            in_cell = set()
            for x in range(output_cols):
                for j in range(filter_cols):
                    pixel = y * stride + i * dilation, x * stride + j * dilation
                    fetch(("input", image, group, c, pixel), in_piece, in_cell)
                    fetch(("weight", f, c, i, j), in_piece, in_cell)
                    tally.update(mac=1, register=len(["weight", "input", "sum", "new sum"]))
                output = ("output", image, f, y, x)
                if i != band[-1]:
                    tally["neighbour"] += 1
                elif output in in_buffer:
                    tally["buffer"] += 2
                else:
                    tally.update(buffer=1, dram=1)
                    in_buffer.add(output)
    return tally


@given(st.randoms(use_true_random=True))
def test_the_accesses_are_those_of_a_walk(rng):
    most = {
        "filter_rows": 6,
        "filter_cols": 4,
        "output_rows": 7,
        "output_cols": 4,
        "channels": 2,
        "batch": 2,
        "stride": 4,
        "dilation": 3,
        "groups": 2,
    }
    layer = {name: rng.randint(1, high) for name, high in most.items()}
    layer["filters"] = layer["groups"] * rng.randint(1, 2)
    rows, cols = rng.randint(1, 7), rng.randint(1, 8)
    counted = row_stationary(rows=rows, cols=cols, **layer).energy.accesses
    assert Counter(counted) == walk(rows, cols, **layer)


def test_energy_is_priced_as_the_other_dataflows_is_and_broadcasts():
    layer = {"channels": 2, "filters": 3}
    one = row_stationary(3, 13, **layer).energy
    assert [one.by_level[level] / n for level, n in one.accesses.items()] == [1, 1, 2, 6, 200]
    swept = row_stationary([[3], [5]], 13, **layer, costs={"dram": [200, 0]}).energy
    assert swept.total[0].tolist() == [one.total, one.total - one.by_level["dram"]]
    assert swept.total[1, 0] == row_stationary(5, 13, **layer).energy.total


def test_accesses_stay_exact_past_int64():
    side = 10**9
    spent = row_stationary(side, side, 1, 1, channels=side, filters=side, batch=side).energy
    assert spent.accesses["mac"] == side**7
    assert spent.accesses["neighbour"] == 0
    assert spent.accesses["dram"] == side**2 * (2 * side - 1) ** 2 + 2 * side**4


def test_a_pointwise_convolution_is_its_gemm():
    layer = row_stationary(1, 7, channels=30, filters=40, batch=2)
    others = energy_by_dataflow(layer).set_index("dataflow").total.drop("rs")
    assert others.tolist() == energy(98, 30, 40, 12, 14, list(others.index)).total.tolist()


def test_bad_input_is_named():
    with pytest.raises(InputError, match=r"groups must be a divisor.*got 2"):
        row_stationary(3, 13, channels=1, filters=3, groups=[1, 2])
    with pytest.raises(InputError, match=r"channels must.*got 0"):
        row_stationary(3, 13, channels=0, filters=1)
    with pytest.raises(InputError, match="rows × cols"):
        row_stationary(3, 13, 10**6, 10**6, channels=1, filters=1).mapping()
