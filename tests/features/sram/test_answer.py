from itertools import pairwise

import pytest

from majestic.features.sram.answer import ways_out
from majestic.features.sram.view import SCREEN, view
from majestic.kit.analysis.tilings import taking_over
from majestic.kit.scenario import Scenario
from majestic.kit.ui.frames import frame
from tests.features.layers import LAYER


@pytest.mark.parametrize("k", [1281, 2048, 4096, 100_000])
def test_every_way_out_fits_and_takes_the_time_it_states(k):
    setup = LAYER.changed(k=k)
    ways = ways_out(setup)
    assert [way.kind for way in ways] == ["tile", "chunks", "fp8"]
    for way in ways:
        applied = setup.changed(**way.changes).result
        assert applied.fits
        assert applied.total_ns == way.result.total_ns


@pytest.mark.parametrize(
    ("k", "named"),
    [
        (1281, ["128×128 tiles", "K in chunks of", "FP8"]),
        (4096, ["128×128 tiles with K in chunks of", "K in chunks of", "FP8 with K in chunks of"]),
    ],
)
def test_a_way_out_that_is_not_enough_alone_says_so(k, named):
    actions = view(Scenario(m=2048, k=k, n=14336)).notices[0].actions
    assert [
        action.label.partition(":")[0].rstrip("0123456789, ") for action in actions[:2]
    ] == named[:2]
    assert actions[2].label.startswith(named[2]) and ("chunks" in actions[2].label) == (k > 2560)


@pytest.mark.parametrize(
    ("tiling", "words"),
    [
        ({"k": 1280}, "tiles fits: "),
        ({"k": 1280, "tile_k": 64}, "tiles fits: "),
        ({"k": 4096, "tile_k": 1024}, "fits only because K is cut into chunks of 1,024"),
        ({"k": 4096, "split_k": 4}, "fits only because K is split 4 ways"),
        ({"k": 4096}, "does not fit"),
    ],
)
def test_the_headline_says_why_it_fits(tiling, words):
    assert words in view(Scenario(**tiling)).headline


def test_the_hex_is_drawn_buffer_by_buffer_end_to_end():
    ((chart, _),) = view(Scenario(k=1024, type_b="FP8")).panels[0].build()
    spans = sorted(
        (x0, x0 + x) for t in chart.traces for x0, x in zip(t["base"], t["x"], strict=True)
    )
    assert len(spans) == 4 * 2 * 3 and spans[-1][1] == 8 * (0.5 + 0.25 + 0.25)
    assert all(before[1] == after[0] for before, after in pairwise(spans))


def test_moving_a_slider_takes_over_from_automatic_tiling_and_keeps_the_rest():
    s = Scenario(m=2048, k=4096, n=14336, auto_tiling=True)
    changes = taking_over(s, {"tile_m": 128})
    for moved in (s.changed(**changes), s.with_valid(changes)[0]):
        assert not moved.auto_tiling and moved.tiling == s.tiling._replace(tile_m=128) != s.tiling
    assert "in 128×256 tiles" in frame(SCREEN, s, {"tile_m": 128})["headline"]
    assert taking_over(s, {"k": 64}) == {"k": 64}
