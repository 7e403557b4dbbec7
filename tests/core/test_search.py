"""Each analysis against a scan of every value, or against the definition that it inverts."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from majestic.core.search import last_count
from majestic.kit.analysis.batches import batch_curve
from majestic.kit.analysis.subject import Subject
from majestic.kit.scenario import Scenario


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.booleans())
def test_an_edge_is_that_of_a_scan_of_every_value(steps, farthest):
    held = np.repeat(steps, 50)
    failures = np.flatnonzero(~np.r_[held, False])
    expected = np.flatnonzero(np.r_[True, held]).max() if farthest else failures[0]
    scan = np.union1d(np.arange(1, len(held), 50), len(held))
    assert last_count(lambda x: held[x.astype(int) - 1], scan, farthest=farthest) == expected


def test_the_largest_batch_of_a_model_within_a_budget():
    scenario = Scenario(preset="llama-3.1-70b", phase="decode", tokens=4096)
    found = batch_curve(Subject.of(scenario, "workload"), None, 40e6).within_budget
    at, past = (Subject.of(scenario.changed(batch=b), "workload").now for b in (found, found + 1))
    assert at.total_ns <= 40e6 < past.total_ns
