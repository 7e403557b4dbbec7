"""Each analysis against a scan of every value, or against the definition that it inverts."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from majestic import InputError, RateTable, gpu
from majestic.analysis import batch, compare, sensitivity, sweep, tiling
from majestic.analysis import workload as workloads
from majestic.analysis.search import last_count
from majestic.analysis.subject import Subject
from majestic.scenario import Scenario
from majestic.scenario.setup import Setup

LAYER = Setup(m=2048, k=4096, n=14336)
VARIANTS = [
    LAYER,
    LAYER.changed(auto_tiling=True, aius=3),
    LAYER.changed(edge="clip", bandwidth_scope="hex", tile_k=512),
    LAYER.changed(memory_gbps=300, overlap=True, type_b="FP8", tile_m=384),
]
EVERY_BATCH = np.arange(1, 65_537)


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


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.booleans())
def test_an_edge_is_that_of_a_scan_of_every_value(steps, farthest):
    held = np.repeat(steps, 50)
    failures = np.flatnonzero(~np.r_[held, False])
    expected = np.flatnonzero(np.r_[True, held]).max() if farthest else failures[0]
    scan = np.union1d(np.arange(1, len(held), 50), len(held))
    assert last_count(lambda x: held[x.astype(int) - 1], scan, farthest=farthest) == expected


@given(
    st.integers(1, 3000),
    st.integers(64, 9000),
    st.sampled_from([128, 256]),
    st.integers(20, 2900),
    st.sampled_from([1, 2, 7, 500]),
)
@example(1, 4096, 128, 2048, 2)
def test_the_best_tiling_is_never_worse_than_ones_own(m, k, tile, tile_k, split_k):
    own = Setup(m=m, k=k, n=14336, tile_m=tile, tile_n=tile, tile_k=tile_k, split_k=split_k)
    best, able = own.best_or_own(), [r for r in (own.result, own.best()) if r.fits]
    assert best.fits and best.total_ns <= min(r.total_ns for r in able) * (1 + 1e-9)
    assert tiling.space(own, best).candidates.total_ns.min() <= best.total_ns * (1 + 1e-9)


def test_ridge_crossings_equal_a_scan():
    every, crossed = LAYER.estimate(m=EVERY_BATCH), batch.crossings(LAYER)
    assert crossed.ideal_m == EVERY_BATCH[every.ideal_intensity >= every.ridge].min()
    assert crossed.tiled_m == EVERY_BATCH[every.tiled_intensity >= every.ridge].min()
    assert crossed.cube == 127  # A cube of side s has intensity s/4; the ridge is 31.75.
    assert batch.crossings(Setup(k=16, n=16))[:2] == (None, None)


@pytest.mark.parametrize("setup", VARIANTS)
def test_the_pareto_front_is_what_nothing_beats(setup):
    best = setup.best()
    space = tiling.space(setup, best)
    ns, sram = space.candidates.total_ns.round(6), space.candidates.hex_bytes
    beaten = (
        (ns[:, None] <= ns)
        & (sram[:, None] <= sram)
        & ((ns[:, None] < ns) | (sram[:, None] < sram))
    ).any(0)
    front = set(zip(ns[space.front], sram[space.front], strict=True))
    assert front == set(zip(ns[~beaten], sram[~beaten], strict=True))
    assert space.candidates.fits.all()
    assert (ns[space.ranked[0]], sram[space.ranked[0]]) == (
        pytest.approx(best.total_ns),
        best.hex_bytes,
    )


def test_a_vast_space_is_sampled_but_keeps_the_best():
    setup = Setup(m=65_536, k=65_536, n=65_536, sram_mib=1024)
    space = tiling.space(setup, setup.best())
    assert space.size > space.candidates.shape[0]
    assert space.candidates.fits.all()
    assert space.candidates.total_ns.min() == pytest.approx(setup.best().total_ns)


@pytest.mark.parametrize("k", [1281, 2048, 4096, 100_000])
def test_every_way_out_fits_and_takes_the_time_it_states(k):
    setup = LAYER.changed(k=k)
    ways = tiling.ways_out(setup)
    assert [way.kind for way in ways] == ["tile", "chunks", "fp8"]
    for way in ways:
        applied = setup.changed(**way.changes).result
        assert applied.fits
        assert applied.total_ns == way.result.total_ns


def test_fewest_aius_meets_the_target_and_one_fewer_does_not():
    fewest = tiling.fewest_aius(tiling.scaling(LAYER), 100_000)
    assert LAYER.best(aius=fewest).total_ns <= 100_000 < LAYER.best(aius=fewest - 1).total_ns
    assert tiling.fewest_aius(tiling.scaling(LAYER), 1) is None


@pytest.mark.parametrize("setup", VARIANTS)
def test_the_bottleneck_changes_at_each_flip(setup):
    flips = sensitivity.flips(Subject(setup))
    assert "memory_gbps" in [flip.name for flip in flips]
    for name, value, bottleneck in flips:
        inward = 1.012 if value < setup.in_force(name) else 0.988
        assert setup.changed(**{name: value}).result.bottleneck == bottleneck
        assert setup.changed(**{name: value * inward}).result.bottleneck == setup.result.bottleneck


@pytest.mark.parametrize("setup", VARIANTS)
def test_each_trial_equals_its_own_scenario(setup):
    pairs = sensitivity.halved_and_doubled(Subject(setup))
    for trial in (*sum(pairs, []), *sensitivity.other_readings(Subject(setup))):  # noqa: RUF017
        alone = setup.changed(**{trial.name: trial.value}).result
        assert (trial.total_ns, trial.fits) == (pytest.approx(alone.total_ns), alone.fits)


@pytest.mark.parametrize("setup", VARIANTS[:3])
def test_at_the_break_even_rate_the_times_are_equal(setup):
    (row, _) = compare.against(setup, [gpu.chips()["h100_sxm"]])
    rate = row["break_even_macs_per_cycle"]
    flat = setup.changed(rates=RateTable("flat", bf16=((1, rate),)))
    assert flat.result.total_ns == pytest.approx(row["total_ns"])
    assert compare.break_even(flat, row["total_ns"]) == pytest.approx([rate])
    assert np.isnan(compare.break_even(setup, 1.0)).all()


def test_the_largest_batch_of_a_model_within_a_budget():
    scenario = Scenario(preset="llama-3.1-70b", phase="decode", tokens=4096)
    found = workloads.batch_curve(workloads.Job.of(scenario), None, 40e6).within_budget
    at, past = (
        workloads.bill(workloads.Job.of(scenario.changed(batch=b))) for b in (found, found + 1)
    )
    assert at.total_ns <= 40e6 < past.total_ns


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("m", "1:4", [1, 2, 3, 4]),
        ("m", "1,024:4,096:1,024", [1024, 2048, 3072, 4096]),
        ("m", "1:1000:x10", [1, 10, 100, 1000]),
        ("m", "4,096", [4096]),
        ("tile_m", "128, 256", [128, 256]),
        ("m", "512,1,024", [512, 1024]),
        ("m", "512,1,024,2,048", [512, 1024, 2048]),
        ("m", "512, 1,536, 16,384", [512, 1536, 16384]),
        ("m", "512 1,536", [512, 1536]),
        ("m", "32,64,128,256", [32, 64, 128, 256]),
        ("memory_gbps", "1000,unlimited", [1000, np.inf]),
        ("clock_ghz", "0.1:0.3:0.1", [0.1, 0.2, 0.3]),
        ("type_a", "bf16,FP8", ["BF16", "FP8"]),
        ("tile_k", "512,all", [512, None]),
    ],
)
def test_ranges_as_people_type_them(name, text, expected):
    assert sweep.parse_axis(name, text).thinned(100).tolist() == expected


@pytest.mark.parametrize("text", ["512,1,536", "512,1,024,16,384"])
def test_a_list_whose_commas_read_two_ways_is_refused(text):
    with pytest.raises(InputError, match="reads two ways"):
        sweep.parse_axis("m", text)


@pytest.mark.parametrize("text", ["4:1", "1:4:0", "1:4:x1", "1:4:0.5", "1:", "1:2:3:4", "0:4", "a"])
def test_a_bad_range_names_its_field(text):
    with pytest.raises(InputError, match=r"^m must be"):
        sweep.parse_axis("m", text)
