import numpy as np
import pytest

from majestic import InputError
from majestic.array import energy
from majestic.array.accesses import ENERGY_DATAFLOWS, LEVELS
from majestic.array.figures import figures


def test_no_local_reuse_by_hand():
    # 24 MACs each read two operands and write a sum; all but the first of 8 sums are read back.
    got = energy(2, 3, 4, dataflow="nlr")
    assert got.accesses == {"mac": 24, "register": 0, "neighbour": 0, "buffer": 88, "dram": 26}
    assert got.total == 24 + 88 * 6 + 26 * 200


def test_the_shipped_costs_weigh_each_level():
    got = energy(9, 9, 9, 4, 4, "ws")
    assert [got.by_level[level] / got.accesses[level] for level in LEVELS] == [1, 1, 2, 6, 200]
    assert got.per_mac == pytest.approx(sum(got.by_level.values()) / 9**3)


def test_costs_can_be_edited_and_swept():
    base = energy(9, 9, 9)
    swept = energy(9, 9, 9, costs={"DRAM": [0, 200]})
    assert swept.total.tolist() == [base.total - base.by_level["dram"], base.total]


def test_arrays_equal_scalar_calls_and_never_overflow():
    sides = [37, 10**9]
    frame = energy(np.array(sides)[:, None], 10**9, 10**9, 3, 5, ENERGY_DATAFLOWS).to_frame()
    cases = [(m, dataflow) for m in sides for dataflow in ENERGY_DATAFLOWS]
    for row, (m, dataflow) in zip(frame.to_dict("records"), cases, strict=True):
        alone = energy(m, 10**9, 10**9, 3, 5, dataflow)
        assert {level: row[f"{level}_accesses"] for level in LEVELS} == alone.accesses
        assert (row["dataflow"], row["total"]) == (dataflow, alone.total)
    assert frame["buffer_accesses"].iloc[-1] == 4 * 10**27 - 10**18


@pytest.mark.parametrize(
    ("costs", "message"),
    [({"sram": 1}, "key of costs.*'sram'"), ({"mac": -1}, "cost of mac.*-1"), (5, "costs must")],
)
def test_bad_costs_are_named(costs, message):
    with pytest.raises(InputError, match=message):
        energy(1, 1, 1, costs=costs)


def test_every_shipped_figure_has_a_source():
    assert tuple(figures()["energy"]) == LEVELS
    assert all(figure.source for section in figures().values() for figure in section.values())
