from functools import partial

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from majestic import gpu
from majestic.core.fitting import accuracy, folds, held_out, one_thread, solve
from majestic.server.fit.api import fit_to
from majestic.server.setup import Setup


def test_outliers_do_not_drag_a_fit_and_an_idle_unknown_stays_typical():
    size = np.geomspace(1, 1e4, 60)
    measured = 5 + 0.02 * size
    measured[::12] *= 4

    def log_errors(logs):
        return np.log((np.exp(logs[0]) + np.exp(logs[1]) * size) / measured)

    found = solve(log_errors, np.zeros(3), typical=np.array([0, 0, 1.5]), pull=0.01, max_steps=200)
    assert np.exp(found.unknowns[:2]) == pytest.approx([5, 0.02], rel=0.02)
    assert found.unknowns[2] == pytest.approx(1.5, abs=0.2)


def test_each_row_is_held_out_once_and_with_its_whole_group():
    pairs = np.random.default_rng(1).integers(0, 4, (200, 2))
    assert (sum(folds(pairs)) == 1).all()

    def seen(held):
        others = set(map(tuple, pairs[~held]))
        return [tuple(pair) in others for pair in pairs[held]]

    assert not held_out(pairs, seen).any()
    assert len(list(folds(["a", "b", "a"]))) == 2


def test_the_band_is_of_measured_over_predicted():
    found = accuracy(np.ones(101), np.linspace(1, 2, 101))
    assert found == pytest.approx((100 * (1 - 1 / 1.5), 100 * (1 - 1 / 1.9), 1.05, 1.95))


@pytest.mark.parametrize("kind", ["server", "gpu"])
def test_a_fit_runs_on_one_thread_and_gives_the_others_back(kind):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def stop(share_done):
        raise InterruptedError(threads())

    sides = np.arange(1, 41) * 64
    table = pd.DataFrame({"m": sides, "k": sides, "n": sides, "time_us": sides})
    fit = partial(fit_to, Setup()) if kind == "server" else gpu.calibrate
    with one_thread(), threadpool_limits(2, "blas"):
        with pytest.raises(InterruptedError) as stopped:
            fit(table, progress=stop)
        assert (stopped.value.args[0], threads()) == ({1}, {2})
