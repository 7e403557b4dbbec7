import pytest

from majestic.features.sram.answer import ways_out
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
