import numpy as np
import pytest

from majestic import RateTable, gpu
from majestic.features.compare import answer as compare
from tests.features.layers import VARIANTS


@pytest.mark.parametrize("setup", VARIANTS[:3])
def test_at_the_break_even_rate_the_times_are_equal(setup):
    (row, _) = compare.against(setup, [gpu.chips()["h100_sxm"]])
    rate = row["break_even_macs_per_cycle"]
    flat = setup.changed(rates=RateTable("flat", bf16=((1, rate),)))
    assert flat.result.total_ns == pytest.approx(row["total_ns"])
    assert compare.break_even(flat, row["total_ns"]) == pytest.approx([rate])
    assert np.isnan(compare.break_even(setup, 1.0)).all()
