import json

import pytest
from click.testing import CliRunner
from hypothesis import example, given
from hypothesis import strategies as st

from majestic.features.tiling import answer
from majestic.server.setup import Setup
from majestic.shell.cli import main
from tests.features.layers import LAYER, VARIANTS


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
    assert answer.space(own, best).candidates.total_ns.min() <= best.total_ns * (1 + 1e-9)


@pytest.mark.parametrize("setup", VARIANTS)
def test_the_pareto_front_is_what_nothing_beats(setup):
    best = setup.best()
    space = answer.space(setup, best)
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
    space = answer.space(setup, setup.best())
    assert space.size > space.candidates.shape[0]
    assert space.candidates.fits.all()
    assert space.candidates.total_ns.min() == pytest.approx(setup.best().total_ns)


def test_fewest_aius_meets_the_target_and_one_fewer_does_not():
    fewest = answer.fewest_aius(answer.scaling(LAYER), 100_000)
    assert LAYER.best(aius=fewest).total_ns <= 100_000 < LAYER.best(aius=fewest - 1).total_ns
    assert answer.fewest_aius(answer.scaling(LAYER), 1) is None


def test_the_time_at_each_split_is_the_least_of_any_tiling_with_that_split():
    setup = Setup(m=1, k=2048, n=4096)
    best = setup.best()
    every, by_split = answer.space(setup, best).candidates, answer.by_split(setup, best)
    assert answer.is_skinny(best) and by_split.split_k[0] == 1
    assert by_split.total_ns.min() == best.total_ns
    for split, total_ns in zip(by_split.split_k, by_split.total_ns, strict=True):
        assert total_ns == pytest.approx(every.total_ns[every.split_k == split].min())


def test_tune_takes_a_ratio_only_against_a_tiling_that_was_chosen_and_can_run():
    def tuned(flags):
        return CliRunner().invoke(main, f"tune --m 1 --k 8192 --n 28672 {flags}".split()).stdout

    unchosen = json.loads(tuned("--json"))
    assert unchosen["gain"] is None and "your" not in tuned("").lower()
    assert (unchosen["floor"], round(unchosen["vendor_schedule_ns"], -2)) == ("memory", 51_900)
    assert json.loads(tuned("--tile-m 256 --json"))["gain"] is None
    own_ns = Setup(m=1, k=8192, n=28672, tile_k=512).result.total_ns
    assert json.loads(tuned("--tile-k 512 --json"))["gain"] == own_ns / unchosen["total_ns"]
