import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from majestic import InputError
from majestic.array import energy, simulate, systolic
from majestic.array.grid import PHASES
from majestic.array.schedule import DATAFLOWS
from majestic.array.simulation import sample_matrices


def phase_names(frame):
    return np.array(PHASES)[frame.phase]


sides, grid_sides = st.integers(1, 7), st.integers(1, 4)


@given(sides, sides, sides, grid_sides, grid_sides, st.sampled_from(DATAFLOWS))
def test_it_multiplies_and_agrees_with_the_closed_forms(m, k, n, rows, cols, dataflow):
    a, b = (matrix - 5 for matrix in sample_matrices(m, k, n))
    run = simulate(a, b, rows, cols, dataflow)
    model = systolic(m, k, n, rows, cols, dataflow)
    np.testing.assert_array_equal(run.product, a @ b, strict=True)
    for name in ("cycles", "folds", "a_reads", "b_reads", "c_writes"):
        assert getattr(run, name) == getattr(model, name), name
    assert run.utilization == pytest.approx(model.utilization)
    assert run.accesses == energy(m, k, n, rows, cols, dataflow).accesses

    phases = np.array([phase_names(frame) for frame in run.frames])
    assert (phases == "computing").mean(axis=(1, 2)).sum() == pytest.approx(model.useful_cycles)
    assert (phases == "padding").mean(axis=(1, 2)).sum() == pytest.approx(model.padding_cycles)
    assert (phases == "loading").any(axis=(1, 2)).sum() == model.loading_cycles


@pytest.mark.parametrize(("dataflow", "moving"), [("os", "a"), ("ws", "a"), ("is", "b")])
def test_values_move_one_cell_a_cycle(dataflow, moving):
    random = np.random.default_rng(1)
    a, b = random.normal(size=(3, 3)), random.normal(size=(3, 3))
    run = simulate(a, b, 3, 3, dataflow)
    held = np.array([getattr(frame, moving) for frame in run.frames])
    np.testing.assert_array_equal(held[1:, :, 1:], held[:-1, :, :-1])
    assert set(held[~np.isnan(held)]) == set({"a": a, "b": b}[moving].flat)
    assert np.isnan(run.frames[0].output).all()
    np.testing.assert_allclose(run.frames[-1].output, a @ b)


def test_the_wavefront_is_a_diagonal():
    second = simulate([[1, 2], [3, 4]], [[5, 6], [7, 8]], 2, 2).frames[1]
    assert phase_names(second).tolist() == [["computing", "computing"], ["computing", "idle"]]
    np.testing.assert_array_equal(second.partial_sum, [[19, 6], [15, np.nan]])
    np.testing.assert_array_equal(second.output, [[19, np.nan], [np.nan, np.nan]])
    assert (second.cycle, second.macs) == (2, 4)


@pytest.mark.parametrize(
    ("a", "b", "rows", "message"),
    [
        (np.broadcast_to(1.0, (10**6, 10**6)), [[1]], 4, "shape of a"),
        (np.ones((200, 200)), np.ones((200, 200)), 4, "515,000 cycles"),
        ([[1, 2]], [[1, 2]], 4, "rows of b.*got 1"),
        ([[1, 2], [3]], [[1]], 4, "a must be a matrix"),
        ([1, 2], [[1]], 4, "shape of a"),
        ([[1]], [[np.nan]], 4, "b must.*nan"),
        ([[1]], [[1]], 65, "rows must.*got 65"),
        ([[1]], [[1]], [2, 3], "rows must be one whole number"),
    ],
)
def test_bad_or_large_input_is_refused(a, b, rows, message):
    with pytest.raises(InputError, match=message):
        simulate(a, b, rows)
