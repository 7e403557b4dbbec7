import csv
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import majestic
from majestic import Hardware, InputError, estimate
from majestic.server.design import checked_design
from majestic.server.equations import EQUATIONS
from majestic.server.inputs import INPUTS
from majestic.server.result import ATTRIBUTES
from tests.server.walk import BUMPY, designs, walk

# Worked by a separate tile-by-tile walk of the model; these are not hardware measurements.
CASES = [
    case
    for name in ("cases.csv", "schedule_cases.csv", "memory_cases.csv")
    for case in csv.DictReader((Path(__file__).parent / name).read_text().splitlines())
]
OUTPUTS = ["tiles", "passes", "compute_ns", "transfer_ns", "total_ns", "speedup", "hex_bytes"]
OUTPUTS += ["reduce_ns", "overhead_ns", "memory_wait_ns"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['m']}x{case['k']}x{case['n']}")
def test_reference_case(case):
    inputs = {key: value or None for key, value in case.items() if key not in [*OUTPUTS, "fits"]}
    costs = {name: inputs.pop(name, 0) for name in ("launch_ns", "pass_ns")}
    if "sxm_mib" not in case:  # These cases keep nothing on chip, and a blank is no limit.
        inputs["memory_gbps"] = inputs["memory_gbps"] or math.inf
    hardware = Hardware(**costs, sxm_mib=inputs.pop("sxm_mib", 0))
    result = estimate(**inputs, hardware=hardware)
    for name in case.keys() & OUTPUTS:
        assert getattr(result, name) == pytest.approx(float(case[name]), rel=1e-9, abs=1e-5), name
    assert str(result.fits) == case.get("fits", str(result.fits))


def test_memory_is_the_published_figure_unless_it_is_lifted():
    shape = {"m": 1, "k": 8192, "n": 28672, "tile_m": 128, "tile_n": 128, "split_k": 10}
    r = estimate(**shape, memory_gbps=[None, 25_600 / 12, math.inf, "unlimited"])
    assert r.total_ns == pytest.approx([22.2e3, 22.2e3, 5.73e3, 5.73e3], rel=2e-3)
    assert r.transfer_ns[0] == pytest.approx(8192 * 28672 * 2 / 25_600)
    assert r.bottleneck.tolist() == ["memory", "memory", "compute", "compute"]
    assert estimate(**shape, b_on_chip=1).memory_wait_ns == 0


def test_the_vendors_totals():
    server = Hardware()
    assert (server.hexes_per_aiu, server.minds_per_tile, server.minds_per_aiu) == (48, 48, 192)
    assert (server.minds_per_server, server.cores_per_server) == (2304, 9216)
    assert (12 * server.sram_mib_per_aiu, 12 * server.sxm_mib_per_aiu) == (6912, 2304)


@pytest.mark.parametrize(
    ("tile", "largest"),
    [(128, [2944, 3925, 5888]), (256, [1280, 1706, 2560]), (512, [256, 341, 512])],
)
def test_the_sram_wall(tile, largest):
    shape = {"tile_m": tile, "tile_n": tile}
    types = {"type_a": ["BF16", "BF16", "FP8"], "type_b": ["BF16", "FP8", "FP8"]}
    assert estimate(1, 1, 1, **shape, **types).largest_k.tolist() == largest
    assert estimate(1, largest, 1, **shape, **types).fits.all()
    assert not estimate(1, np.add(largest, 1), 1, **shape, **types).fits.any()


def test_one_link_for_the_whole_server():
    result = estimate(4096, 4096, 4096, type_b="FP8", aius=8, bandwidth_scope=["mind", "server"])
    assert result.total_ns == pytest.approx([46.6e3, 3441e3], rel=1e-3)
    assert result.bottleneck.tolist() == ["compute", "transfer"]
    shared = estimate(*[4096] * 3, type_b="FP8", aius=8, bandwidth_scope="server", multicast=True)
    assert shared.total_ns == pytest.approx(492e3, rel=1e-3)
    assert result.flops[0] == pytest.approx(137e9, rel=5e-3)


@given(designs())
def test_agrees_with_a_tile_by_tile_walk(design):
    result, expected = estimate(**design), walk(**design)
    for name, value in expected.items():
        assert getattr(result, name) == pytest.approx(value, rel=1e-9, abs=1e-5), name


@given(designs())
def test_the_four_factors_multiply_to_the_utilisation(design):
    r = estimate(**design)
    product = r.occupancy * r.tile_fill * r.rate_efficiency * r.busy_share
    assert product == pytest.approx(r.tflops / r.peak_tflops)
    assert 0 < r.tflops <= r.peak_tflops * (1 + 1e-12)
    assert r.tflops <= r.tiled_intensity * r.links_gbps / 1e3 * (1 + 1e-12)


@given(designs(), st.floats(1, 100))
def test_more_bandwidth_or_overlap_never_slows(design, factor):
    before_ns = estimate(**design).total_ns
    hardware = design["hardware"]
    faster = Hardware(**{**vars(hardware), "bandwidth_gbps": hardware.bandwidth_gbps * factor})
    for change in (
        {"hardware": faster},
        {"overlap": True},
        {"memory_gbps": math.inf},
        {"b_on_chip": 1},
    ):
        assert estimate(**design | change).total_ns <= before_ns


@given(st.lists(designs(hardware=False), min_size=2, max_size=4))
def test_a_broadcast_equals_its_scalar_calls(points):
    clocks = np.array([[0.5], [2.0]])
    for point in points:
        del point["hardware"]
    columns = {name: [point[name] for point in points] for name in points[0]}
    together = estimate(**columns, hardware=Hardware(clock_ghz=clocks))
    for (i, j), _ in np.ndenumerate(together.total_ns):
        alone = estimate(**points[j], hardware=Hardware(clock_ghz=clocks[i, 0]))
        for name in ATTRIBUTES:
            assert getattr(together, name)[i, j] == pytest.approx(getattr(alone, name)), name


def test_scalars_in_give_python_scalars_out():
    result = estimate(256, 256, 256)
    kinds = {type(getattr(result, name)) for name in ATTRIBUTES}
    assert kinds == {int, float, bool, str}


def test_a_type_computes_as_itself_only_where_the_table_has_it():
    types = {"type_a": ["INT4", "INT4", "INT8", "FP8"], "type_b": ["INT4", "BF16", "INT8", "INT4"]}
    own = estimate(1, 64, 1, **types, hardware=Hardware(rates=BUMPY))
    assert own.compute_type.tolist() == ["INT4", "BF16", "BF16", "FP8"]
    assert own.macs_per_cycle == pytest.approx([9000, 900, 900, 5000])


@given(designs(), st.integers(16, 200))
def test_the_largest_k_is_the_last_that_fits(design, step):
    design |= {"tile_m": step, "tile_n": 3 * step, "tile_k": None, "split_k": 1}
    design["hardware"] = replace(design["hardware"], tile_step=step)
    largest = estimate(**design).largest_k
    depths = [max(largest, 1), largest + 1]
    assert estimate(**design | {"k": depths}).fits.tolist() == [largest > 0, False]


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match="'tile_x'"):
        estimate(1, 1, 1, tile_x=128)
    with pytest.raises(TypeError, match="'tile_m'"):
        majestic.best_tiling(1, 1, 1, tile_m=128)


def test_nothing_overflows():
    assert estimate(10**9, 10**9, 10**9).macs == 10**27
    assert estimate([10**9 - 1, 2], 10**9, 10**9).macs.tolist() == [10**27 - 10**18, 2 * 10**18]
    assert estimate(1, 1, 1, tile_m=10**9, tile_n=10**9).hex_bytes == pytest.approx(32e18)


def test_a_result_does_not_change_with_the_callers_array():
    m = np.array([256.0, 512.0])
    result = estimate(m, 256, 256)
    m[:] = 1
    assert result.macs.tolist() == [256**3, 2 * 256**3]


def test_frame_has_a_row_per_point_and_names_the_stand_in():
    frame = estimate([1, 2, 3], 64, 64, hardware=Hardware(sram_mib=[[1], [12]])).to_frame()
    assert frame[["sram_mib", "m"]].to_numpy().tolist()[2:4] == [[1, 3], [12, 1]]
    assert frame.fits.tolist() == [False] * 3 + [True] * 3
    assert set(frame.rate_table) == {"stand-in (approximation)"}
    assert estimate(np.arange(1, 1), 1, 1).to_frame().empty


@pytest.mark.parametrize("typed", ["4,096", " 4096 ", "4096.0", 4096.0, np.int16(4096)])
def test_typed_numbers_mean_what_they_say(typed):
    result = estimate(typed, 1, 1, type_a=" fp8")
    assert (result.m, result.type_a) == (4096, "FP8")


@pytest.mark.parametrize(
    ("field", "value", "quoted"),
    [
        ("m", 0, "0"),
        ("k", -5, "-5"),
        ("n", 1.5, "1.5"),
        ("m", math.nan, "nan"),
        ("m", [1, 2, 10**9 + 1], "1000000001"),
        ("m", 10**400, "1.000e+400"),
        ("m", True, "True"),
        ("m", None, "None"),
        ("m", "40,96", "'40,96'"),
        ("tile_m", 100, "100"),
        ("tile_k", 0, "0"),
        ("aius", 13, "13"),
        ("split_k", 4097, "4097"),
        ("multicast", 2, "2"),
        ("type_a", "FP4", "'FP4'"),
        ("type_b", ["BF16", "int2"], "'int2'"),
        ("overlap", "maybe", "'maybe'"),
        ("edge", "trim", "'trim'"),
        ("memory_gbps", -math.inf, "-inf"),
        ("memory_gbps", "lots", "'lots'"),
        ("b_on_chip", 1.5, "1.5"),
        ("hardware", "fast", "'fast'"),
    ],
)
def test_bad_input_names_the_field_and_value(field, value, quoted):
    with pytest.raises(InputError) as error:
        estimate(**{"m": 1, "k": 1, "n": 1, field: value})
    assert str(error.value).startswith(f"{field} must be")
    assert str(error.value).endswith(f"got {quoted}")


def test_shapes_that_do_not_broadcast_are_named():
    with pytest.raises(InputError, match=r"m \(2,\), k \(3,\)"):
        estimate([1, 2], [1, 2, 3], 1)


def test_a_swept_server_size_bounds_each_points_aius():
    servers = Hardware(aius_per_server=[4, 16])
    assert estimate(1, 1, 1, hardware=servers).aius.tolist() == [4, 16]
    with pytest.raises(majestic.InputError, match="aius must be at most 4; got 8"):
        estimate(1, 1, 1, aius=8, hardware=servers)


@pytest.mark.parametrize("name", [*INPUTS, "bandwidth_gbps", "launch_ns", "tasks", "span_cycles"])
def test_a_changed_copy_of_a_solved_design_equals_one_that_is_solved_afresh(name):
    inputs = {"m": 300, "k": 5000, "n": 90_000, "tile_k": 512, "split_k": 2, "multicast": True}
    solved, fresh = (checked_design(**inputs, bandwidth_scope="hex") for _ in range(2))
    for quantity in EQUATIONS:
        getattr(solved, quantity)
    now = getattr(solved, name)
    other = ~now if now.dtype == bool else np.array([now * 0.5 if now > 9 else now + 1])
    ours, theirs = (design.given(**{name: other}) for design in (solved, fresh))
    assert ours.shape == theirs.shape
    for quantity in EQUATIONS.keys() - {"multicast_bytes"}:
        assert np.array_equal(getattr(ours, quantity), getattr(theirs, quantity)), quantity
