import subprocess
import sys

import pytest

from majestic import InputError, gpu


def figure(key, label):
    (found,) = (f for f in gpu.figures(key) if f.label == label)
    return found


@pytest.mark.parametrize(
    ("label", "a100", "h100", "within"),
    [
        ("Register bandwidth", 117_000, 402_000, 500),
        ("Shared-memory bandwidth", 19_490, 33_500, 5),
        ("L2 bandwidth", 7_219, 8_867, 0.5),
        ("FP32 ridge point", 12.5, 20, 0.05),
        ("BF16 ridge point", 201, 295, 0.5),
        ("Boost clock", 1_410, 1_982.7, 0.05),
    ],
)
def test_formulas_give_the_published_figures(label, a100, h100, within):
    assert figure("a100_sxm_40gb", label).value == pytest.approx(a100, abs=within)
    assert figure("H100_SXM", label).value == pytest.approx(h100, abs=within)
    assert figure("h100_sxm", label).status == "derived"


@pytest.mark.parametrize("key", gpu.chips())
def test_estimates_run_at_the_figures_that_are_shown_with_their_sources(key):
    """A cube at the shown peak, and a matrix-vector product at the shown bandwidth."""
    side, gbps = 2**16, figure(key, "Memory bandwidth").value
    peaks = [f for f in gpu.figures(key) if " peak" in f.label]
    assert len(peaks) >= 2
    for peak in peaks:
        dtype = peak.label.split()[0].replace("FP4", "NVFP4")
        assert gpu.estimate(side, side, side, key, dtype).tflops == pytest.approx(peak.value)
        ridge = figure(key, f"{dtype} ridge point").value
        assert ridge == pytest.approx(peak.value * 1e12 / (gbps * 1e9))
    assert gpu.estimate(1, side, side, key).total_ns == pytest.approx(2 * side**2 / gbps, rel=1e-4)
    assert gpu.chips()[key].memory_bytes == figure(key, "Memory capacity").value * 1024**3


def test_nvlink_and_fp4_are_only_where_the_hardware_has_them():
    chips = gpu.chips().items()
    assert {key[:4]: c.nvlink_gbps for key, c in chips if c.nvlink_gbps} == {
        "a100": 300,
        "h100": 450,
        "h200": 450,
        **dict.fromkeys(("b200", "b300", "gb20", "gb30"), 900),
    }
    fp4 = {key: c.peak_tflops("MXFP4") for key, c in chips if c.fp4_tflops}
    assert fp4 == {"b200_sxm": 9000, "b300_sxm": 14_000, "gb200": 10_000, "gb300": 15_000}


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("a100_sxm_40gb", (312, None, 624, 1555, 40, 108)),
        ("a100_sxm_80gb", (312, None, 624, 2039, 80, 108)),
        ("h100_sxm", (989.5, 1979, 1979, 3350, 80, 132)),
        ("h200_sxm", (989, 1978, 1978, 4800, 141, 132)),
        ("b200_sxm", (2250, 4500, 4500, 7700, 180, 148)),
        ("mi300x", (1307.4, 2614.9, 2614.9, 5300, 192, 304)),
        ("tpu_v5e", (197, None, 393, 819, 16, None)),
        ("tpu_v5p", (459, 459, 918, 2765, 95, None)),
        ("tpu_v6e", (918, 918, 1836, 1638, 32, None)),
    ],
)
def test_presets_carry_their_datasheets(key, expected):
    c = gpu.chips()[key]
    assert (
        c.bf16_tflops,
        c.fp8_tflops,
        c.int8_tflops,
        c.memory_gbps,
        c.memory_gb,
        c.sms,
    ) == expected
    assert all(f.source for f in gpu.figures(key))


@pytest.mark.parametrize(
    ("key", "label"),
    [
        ("h200_sxm", "SMs"),
        ("b200_sxm", "SMs"),
        ("tpu_v5p", "INT8 peak, dense"),
        ("h100_sxm", "L2 bandwidth per clock"),
    ],
)
def test_second_hand_figures_are_not_spec(key, label):
    assert figure(key, label).status == "approximation"


def test_only_measured_chips_and_types_are_calibrated():
    both = ("BF16", "FP8")
    assert {key: c.calibrated_dtypes for key, c in gpu.chips().items() if c.fits} == {
        "a100_sxm_80gb": ("BF16",),
        "h100_sxm": both,
        "h200_sxm": both,
        "b200_sxm": (*both, "NVFP4"),
        "b300_sxm": (*both, "NVFP4"),
    }


def test_an_unknown_preset_lists_the_known():
    with pytest.raises(InputError, match=r"chip must be one of .*h100_sxm.*'h999'"):
        gpu.figures("h999")


def test_estimating_does_not_load_scipy():
    code = (
        "import sys, majestic.gpu as g; g.estimate(1, 1, 1, basis='calibrated');"
        "sys.exit('scipy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
