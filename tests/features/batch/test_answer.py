import numpy as np
import pytest

from majestic.features.batch import answer as batch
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


def test_a_budget_that_only_larger_batches_meet_is_found():
    setup = LAYER.changed(bandwidth_scope="aiu", multicast=True, auto_tiling=True)
    starts = np.arange(128, 65_537, 128)
    meeting = starts[setup.estimate(m=starts).total_ns <= 300e3]
    assert setup.estimate(m=1).total_ns > 300e3
    assert batch.within_budget(batch.curve(setup), 300e3) == meeting.max() == 5248
