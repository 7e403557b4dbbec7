from majestic.features.roofline.answer import crossings
from majestic.server.setup import Setup
from tests.features.layers import EVERY_BATCH, LAYER


def test_ridge_crossings_equal_a_scan():
    every, crossed = LAYER.estimate(m=EVERY_BATCH), crossings(LAYER)
    assert crossed.ideal_m == EVERY_BATCH[every.ideal_intensity >= every.ridge].min()
    assert crossed.tiled_m == EVERY_BATCH[every.tiled_intensity >= every.ridge].min()
    assert crossed.cube == 127  # A cube of side s has intensity s/4; the ridge is 31.75.
    assert crossings(Setup(k=16, n=16))[:2] == (None, None)
