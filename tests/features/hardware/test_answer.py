import numpy as np
import pytest

from majestic import InputError
from majestic.features.hardware import answer as sensitivity
from majestic.features.hardware import sweep
from majestic.kit.analysis.subject import Subject
from tests.features.layers import VARIANTS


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
    pairs, others = sensitivity.trials(Subject(setup))
    for trial in (*(trial for pair in pairs for trial in pair), *others):
        alone = setup.changed(**{trial.name: trial.value}).result
        assert (trial.total_ns, trial.fits) == (pytest.approx(alone.total_ns), alone.fits)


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
