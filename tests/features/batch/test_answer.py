import numpy as np
import pytest

from majestic.features.batch import answer
from majestic.features.batch.view import view
from majestic.kit.analysis.rivals import Comparison
from majestic.kit.analysis.subject import Subject
from majestic.kit.scenario import Scenario
from tests.features.layers import EVERY_BATCH, LAYER, VARIANTS

DECODE = Scenario(m=1, k=8192, n=28672, auto_tiling=True)


@pytest.mark.parametrize("setup", VARIANTS)
def test_knee_budget_and_steps_equal_a_scan_of_every_batch(setup):
    every_ns, line = setup.estimate(m=EVERY_BATCH).total_ns, answer.curve(setup)
    assert line.knee.batch == EVERY_BATCH[every_ns <= 1.1 * every_ns[0]].max()
    budget_ns = every_ns[20_000]
    assert answer.within_budget(line, budget_ns).batch == EVERY_BATCH[every_ns <= budget_ns].max()
    assert answer.within_budget(line, every_ns[0] / 2).batch == 0
    if setup.edge == "pad" and not setup.estimate(m=65_536).memory_wait_ns:
        exact = slice(answer.EXACT_STEPS * 128 if setup.auto_tiling else None)
        drawn_ns = np.interp(EVERY_BATCH, line.points.m, line.points.total_ns)
        np.testing.assert_allclose(drawn_ns[exact], every_ns[exact])


def test_rows_are_not_free_once_they_take_longer_than_a_faster_smaller_batch():
    setup = LAYER.changed(
        bandwidth_scope="aiu", multicast=True, auto_tiling=True, allow_split=False
    )
    knee = answer.curve(setup).knee.batch
    *free_ns, next_ns = setup.estimate(m=np.arange(1, knee + 2)).total_ns
    assert free_ns[0] > 2 * min(free_ns)
    assert all(free_ns <= 1.1 * np.minimum.accumulate(free_ns)) and next_ns > 1.1 * min(free_ns)


def metric(s, label):
    return next(each for each in view(s).metrics if each.label.startswith(label))


@pytest.mark.parametrize("budget_us", [50, 20_000])
def test_the_largest_batch_is_marked_has_the_button_and_may_lie_past_the_charts_end(budget_us):
    s = DECODE.changed(budget_us=budget_us)
    (notice,), (chart, _) = view(s).notices, view(s).panels[0].build()
    m = notice.actions[0].changes["m"]
    within_ns, over_ns = s.estimate(m=[m, m + 1]).total_ns
    assert within_ns <= budget_us * 1e3 < over_ns and (m > 65_536) == (budget_us > 50)
    assert metric(s, "Largest").value == f"{m:,}"
    (star,) = (trace for trace in chart.traces if trace.get("name", "").startswith("Largest"))
    assert (star["x"], star["y"]) == ([m], [within_ns]) and chart.traces[0]["x"][-1] >= m


@pytest.mark.parametrize(("budget_us", "words"), [(20, "Overlap"), (12, "FP8"), (5, "No tiling")])
def test_a_budget_that_no_batch_meets_comes_with_what_would(budget_us, words):
    s = DECODE.changed(budget_us=budget_us)
    (notice,) = view(s).notices
    assert notice.text.startswith(f"No batch meets {budget_us} µs") and words in notice.text
    assert metric(s, "Largest").value == "none"
    for action in notice.actions:
        assert metric(s.changed(**action.changes), "Largest").value != "none"


def test_the_largest_batch_fits_in_memory():
    s = DECODE.changed(budget_us=1e6, memory_gib=1)
    m = view(s).notices[0].actions[0].changes["m"]
    assert m == (2**30 - 2 * s.k * s.n) // (2 * s.k + 2 * s.n)
    assert Subject.of(s.changed(m=m)).now.runs and not Subject.of(s.changed(m=m + 1)).now.runs


@pytest.mark.parametrize(
    "how", [{}, {"op_kind": "scores", "unmasked_share": 0.5}, {"b_reused": True}]
)
def test_the_gpu_is_set_against_one_aiu_and_takes_the_time_that_compare_gives(how):
    s = Scenario(m=512, k=128, n=4096, count=32, auto_tiling=True, chips=("h100_sxm",), **how)
    s = s.changed(budget_us=200)
    (rival,), shown = Comparison.of(s).rivals, metric(s, "One AIU")
    for more, is_met in [(0, True), (1, False)]:
        on_aiu = s.changed(m=int(shown.value.replace(",", "")) + more)
        on_gpu = s.changed(m=int(shown.note.split()[-1].replace(",", "")) + more)
        assert (on_aiu.estimate(aius=1).total_ns <= 200e3) == is_met
        assert (Comparison.of(on_gpu).rivals[0].total_ns <= 200e3) == is_met
    lines = view(s).panels[0].build()[0].data().set_index(["series", "batch"]).latency_ns
    assert lines["One H100 SXM, calibrated", 512] == pytest.approx(rival.total_ns)
    assert lines["Majestic, 1 AIU", 512] == s.estimate(aius=1).total_ns


def test_a_budget_that_only_larger_batches_meet_is_found():
    setup = LAYER.changed(
        bandwidth_scope="aiu", multicast=True, auto_tiling=True, allow_split=False
    )
    starts = np.arange(128, 65_537, 128)
    meeting = starts[setup.estimate(m=starts).total_ns <= 300e3]
    assert setup.estimate(m=1).total_ns > 300e3
    assert answer.within_budget(answer.curve(setup), 300e3).batch == meeting.max() == 5248
