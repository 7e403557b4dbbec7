import pytest

import majestic
from majestic.features.single.answer import schedules
from majestic.features.single.view import view
from majestic.kit.analysis.subject import Subject
from majestic.kit.scenario import Scenario
from tests.features.layers import LAYER, VARIANTS

DECODE = Scenario(m=1, k=8192, n=28672, auto_tiling=True)


def times_us(setup):
    bars = schedules(Subject.of_gemm(setup))
    return {" = ".join(bar.names): round(bar.total_ns / 1e3, 1) for bar in bars}


def test_the_bars_are_the_librarys_best_tilings():
    def best_us(**inputs):
        return round(majestic.best_tiling(1, 8192, 28672, **inputs).total_ns / 1e3, 1)

    assert times_us(DECODE) == {
        "best with overlap": best_us(overlap=True),
        "best tiling": 22.2,
        "vendor's schedule": 51.9,
    }
    assert times_us(DECODE.changed(overlap=True))["best without overlap"] == best_us()


def test_equal_bars_merge():
    assert "your tiling = best tiling" in times_us(DECODE.changed(auto_tiling=False))
    short_k = DECODE.changed(m=8192, k=64)
    assert "best tiling = vendor's schedule" in times_us(short_k)


@pytest.mark.parametrize("setup", [*VARIANTS, LAYER.changed(overlap=True, pass_ns=300)])
def test_a_bars_parts_add_up_to_its_time_and_one_bar_is_the_scenarios(setup):
    bars = schedules(Subject.of_gemm(setup))
    for bar in bars:
        assert sum(bar.exposed_ns.values()) == pytest.approx(bar.total_ns)
        assert setup.changed(**bar.choices._asdict()).result.total_ns == pytest.approx(bar.total_ns)
    assert [bar.total_ns for bar in bars if bar.is_current] == [setup.result.total_ns]


def test_the_picture_of_the_machine_fills_as_many_minds_as_are_busy():
    s = Scenario(m=640, k=64, n=5248, tile_m=128, tile_n=128)  # 5 × 41 tiles: an AIU and 13 MINDs.
    ((_, machine),) = view(s).panels[0].build()
    aius, busy_aius = machine.traces[:2]
    assert (busy_aius["x"] / aius["x"]).sum() * 192 == pytest.approx(205, abs=0.5)
    assert machine.title == "Its 205 tiles keep 205 of 2,304 MINDs busy"
