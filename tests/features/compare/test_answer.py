import numpy as np
import pytest

from majestic import RateTable, gpu
from majestic.features.compare import answer
from majestic.kit.analysis.rivals import Comparison
from majestic.kit.analysis.subject import Subject
from majestic.server.setup import Setup
from tests.features.layers import VARIANTS

LAYER = Setup(m=96, k=8192, n=6000, tile_k=512)
CHIPS = tuple(gpu.chips().values())


def at_flat_rate(setup, rate):
    flat = RateTable("flat", bf16=((1, rate),), fp8=((1, rate),))
    return setup.changed(rates=flat).result.total_ns


@pytest.mark.parametrize("auto_tiling", [False, True])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"overlap": True, "launch_ns": 3000, "pass_ns": 500},
        {"overlap": True, "split_k": 8, "allow_split": True},
        {"allow_split": True, "bandwidth_scope": "hex", "multicast": True, "type_b": "FP8"},
        {"memory_gbps": 400, "aius": 2, "type_b": "INT4", "clock_ghz": 1.5},
    ],
)
def test_the_break_even_rate_ties_the_whole_model_and_never_means_never(changes, auto_tiling):
    setup = LAYER.changed(**changes).changed(auto_tiling=auto_tiling)
    times_ns = np.geomspace(500, 5e5, 10)
    rates = answer.break_even(setup, times_ns)
    assert 0 < np.isnan(rates).sum() < len(rates)
    for time_ns, rate in zip(times_ns, rates, strict=True):
        if np.isnan(rate):
            assert at_flat_rate(setup, 1e9) > time_ns
        else:
            assert at_flat_rate(setup, rate) == pytest.approx(time_ns)


def test_a_gpu_computes_int8_as_int8_though_majestic_does_not():
    setup = Setup(m=8192, k=8192, n=8192, type_a="INT8", type_b="INT8")
    comparison = Comparison(Subject.of_gemm(setup), (gpu.chips()["h100_sxm"],), "calibrated")
    (row,) = answer.gemm_figures(comparison.subject, comparison.every_basis)
    assert (comparison.every_basis[0].basis, row["tflops"]) == ("ideal", pytest.approx(1979))


def test_no_chip_runs_int4_against_int4():
    setup = Setup(type_a="INT4", type_b="INT4", auto_tiling=True)
    comparison = Comparison(Subject.of_gemm(setup), CHIPS, "ideal")
    assert comparison.every_basis == []
    assert answer.shape_map(comparison) is None


@pytest.mark.parametrize("setup", VARIANTS[:3])
def test_at_the_break_even_rate_one_aiu_takes_the_chips_time(setup):
    comparison = Comparison(Subject.of_gemm(setup), (gpu.chips()["a100_sxm_80gb"],), "calibrated")
    (row,) = answer.gemm_figures(comparison.subject, comparison.rivals)
    aiu_ns = at_flat_rate(setup.changed(aius=1), row["break_even_macs_per_cycle"])
    assert aiu_ns == pytest.approx(comparison.rivals[0].total_ns)
