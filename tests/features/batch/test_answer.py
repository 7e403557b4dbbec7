import numpy as np
import pytest

from majestic.features.batch import answer as batch
from majestic.features.batch.view import view
from majestic.kit.scenario import Scenario
from tests.features.layers import EVERY_BATCH, LAYER, VARIANTS


@pytest.mark.parametrize("setup", VARIANTS)
def test_knee_budget_and_steps_equal_a_scan_of_every_batch(setup):
    every_ns, line = setup.estimate(m=EVERY_BATCH).total_ns, batch.curve(setup)
    assert line.knee == EVERY_BATCH[every_ns <= 1.1 * every_ns[0]].max()
    budget_ns = every_ns[20_000]
    assert batch.within_budget(line, budget_ns) == EVERY_BATCH[every_ns <= budget_ns].max()
    assert batch.within_budget(line, every_ns[0] / 2) == 0
    if setup.edge == "pad" and not setup.estimate(m=65_536).memory_wait_ns:
        drawn_ns = np.interp(EVERY_BATCH, line.points.m, line.points.total_ns)
        np.testing.assert_allclose(drawn_ns, every_ns)


def test_rows_are_not_free_once_they_take_longer_than_a_faster_smaller_batch():
    setup = LAYER.changed(bandwidth_scope="aiu", multicast=True, auto_tiling=True)
    knee = batch.curve(setup).knee
    *free_ns, next_ns = setup.estimate(m=np.arange(1, knee + 2)).total_ns
    assert free_ns[0] > 2 * min(free_ns)
    assert all(free_ns <= 1.1 * np.minimum.accumulate(free_ns)) and next_ns > 1.1 * min(free_ns)


def test_more_rows_are_not_offered_past_the_budget():
    s = Scenario(m=1, k=4096, n=14336, edge="clip", auto_tiling=True)
    assert any("room for more rows" in notice.text for notice in view(s).notices)
    tight = s.changed(budget_us=s.result.total_ns / 999)
    assert not any("room for more rows" in notice.text for notice in view(tight).notices)


def test_a_budget_that_only_larger_batches_meet_is_found():
    setup = LAYER.changed(bandwidth_scope="aiu", multicast=True, auto_tiling=True)
    starts = np.arange(128, 65_537, 128)
    meeting = starts[setup.estimate(m=starts).total_ns <= 300e3]
    assert setup.estimate(m=1).total_ns > 300e3
    assert batch.within_budget(batch.curve(setup), 300e3) == meeting.max() == 5248
