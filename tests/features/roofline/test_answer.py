import pytest

from majestic.features.roofline.answer import compute_bound_batches
from majestic.features.roofline.view import view
from majestic.kit.links.link import from_link
from majestic.kit.scenario import Scenario
from majestic.server.setup import Setup
from tests.features.layers import EVERY_BATCH, LAYER, VARIANTS

SKINNY = Scenario(m=1, k=4096, n=14336, auto_tiling=True)


@pytest.mark.parametrize("setup", [*VARIANTS, Setup(k=512, n=512), Setup(k=16, n=16, sxm_mib=0)])
def test_the_compute_bound_batches_equal_a_scan(setup):
    floors = setup.estimate(m=EVERY_BATCH, tile_m=128).floor
    batches = compute_bound_batches(setup)
    assert [m in batches for m in EVERY_BATCH.tolist()] == (floors == "compute").tolist()


def test_the_crossing_is_that_of_memory_and_holds_when_typed():
    assert ("Compute-bound from", "M = 732") in [metric[:2] for metric in view(SKINNY).metrics]
    assert "is memory-bound" in view(SKINNY.changed(m=731)).headline
    assert "is compute-bound" in view(SKINNY.changed(m=732)).headline


def test_a_narrow_gemm_is_memory_bound_again_once_a_and_c_leave_the_chip():
    narrow = LAYER.changed(k=512, n=512)
    last = compute_bound_batches(narrow)[-1]
    assert narrow.estimate(m=[last, last + 1]).floor.tolist() == ["compute", "memory"]


def test_on_arrival_there_is_one_ridge_and_one_marker_and_the_rest_is_a_choice():
    def drawn(s):
        return view(s).panels[0].build()[0].data()

    assert drawn(SKINNY).kind.tolist() == ["ridge", "point"]
    assert drawn(SKINNY).flop_per_byte.round().tolist() == [732, 1]
    assert drawn(SKINNY.changed(intensity="links")).flop_per_byte[0] == SKINNY.result.ridge
    more = drawn(SKINNY.changed(every_type=True, roofline_chips=("h100_sxm",)))
    assert more["name"].tolist()[:4] == [
        "12 AIUs, BF16",
        "1 AIU, BF16",
        "12 AIUs, FP8",
        "H100 SXM BF16",
    ]


def test_a_split_gemm_has_its_second_tab():
    link = "http://127.0.0.1/roofline?v=2&m=1&k=14336&n=1024&allow_split=true&auto_tiling=true"
    intensities, chips = view(from_link(link).scenario).panel("chips").build()
    assert len(intensities.rows) == 3 and chips.rows[0][0].startswith("A100")
