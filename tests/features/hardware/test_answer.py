import numpy as np
import pytest

from majestic import InputError
from majestic.features.hardware import sweep
from majestic.features.hardware.flips import flips
from majestic.features.hardware.sensitivity import sensitivity
from majestic.kit.analysis.subject import Subject
from majestic.kit.scenario import Scenario
from majestic.server.hardware import HARDWARE
from tests.features.layers import VARIANTS


@pytest.mark.parametrize("setup", VARIANTS)
def test_the_bottleneck_changes_at_each_flip(setup):
    found = flips(Subject.of_gemm(setup))
    assert "memory_gbps" in [flip.name for flip in found]
    for name, value, bottleneck in found:
        inward = 1.012 if value < setup.in_force(name) else 0.988
        assert setup.changed(**{name: value}).result.bottleneck == bottleneck
        assert setup.changed(**{name: value * inward}).result.bottleneck == setup.result.bottleneck


@pytest.mark.parametrize("setup", VARIANTS)
def test_each_trial_equals_its_own_scenario(setup):
    found = sensitivity(Subject.of_gemm(setup))
    halved_and_doubled = [trial for pair in found.figures for trial in pair]
    for trial in (*halved_and_doubled, *found.assumptions, *found.extremes):
        retiled = {"auto_tiling": True} if "allow_split" in trial.changes else {}
        alone = setup.changed(**trial.changes, **retiled).result
        assert (trial.total_ns, trial.runs) == (pytest.approx(alone.total_ns), alone.fits)


def test_every_figure_is_tried_and_a_fine_tile_step_rescues_the_vendors_schedule():
    step = {"preset": "llama-3.1-70b", "phase": "decode", "batch": 32, "tokens": 4096}
    found = sensitivity(Subject.of(Scenario(**step, allow_split=False), "workload"))
    trials = [*(pair[0] for pair in found.figures), *found.assumptions, *found.extremes]
    assert {name for trial in trials for name in trial.changes} >= {*HARDWARE, "memory_gib"}
    (finest,) = (trial for trial in trials if trial.changes == {"tile_step": 16})
    assert (found.now.total_ns, finest.total_ns) == pytest.approx((31e6, 7.5e6), rel=0.02)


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
