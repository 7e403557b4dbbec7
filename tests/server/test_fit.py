"""The fit, against invented servers whose times come from the independent walk."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import majestic
from majestic import Hardware, InputError
from majestic.server.fit import OPTIONS
from majestic.server.fit.api import fit_to
from majestic.server.setup import Setup
from tests.server import invented


@cache
def lab(seed):
    """Odd seeds have two types, and rates that dip."""
    machine, types = invented.server(seed, dip=0.3 * (seed % 2)), ("BF16", "FP8")[: 1 + seed % 2]
    table = invented.measured(invented.gemms(80, seed, types), machine, seed)
    return machine, table, majestic.fit(table), invented.gemms(150, 99, types)


def seeds(quick, others):
    """Each seed is a whole fit, so `make quick` runs only some."""
    slow = (pytest.param(seed, marks=pytest.mark.slow) for seed in others)
    return pytest.mark.parametrize("seed", [*quick, *slow])


def assumptions_of(machine):
    """With these held, a fit tries one combination instead of forty."""
    return {name: machine[name] for name in OPTIONS}


def predicted_ns(fit, table):
    return invented.predicted(fit, table).total_ns


@seeds([2, 3], [0, 4, 5, 7])
def test_eighty_rows_give_the_assumptions_and_predict_unseen_shapes(seed):
    machine, _, fit, unseen = lab(seed)
    assert {name: fit.inputs[name] for name in OPTIONS} == assumptions_of(machine)
    # With a link to each MIND, multicast changes nothing.
    assert set(fit.undecided) & set(OPTIONS) <= {"multicast"}
    assert np.all(invented.errors_pct(fit, unseen, machine) < [1.5, 4])
    assert fit.describes and 0.9 < fit.band[0] < 0.97 and 1.03 < fit.band[1] < 1.1


@seeds([2, 3], [0, 1, *range(4, 10)])
def test_what_is_called_settled_is_right_and_the_outliers_are_named(seed):
    machine, _, fit, _ = lab(seed)
    assert all(fit.inputs[name] == machine[name] for name in OPTIONS if name in fit.settled)
    assert fit.rows.query("unexplained").index.tolist() == [22, 62]  # The header is row 1.


@pytest.mark.slow
def test_the_intervals_hold_the_hidden_figures():
    held = []
    for machine, _, fit, _ in map(lab, range(10)):
        hardware = machine["hardware"]
        for row in fit.figures.itertuples():
            if row.input == "rates":
                truth = np.interp(row.k, *np.array(getattr(hardware.rates, row.type.lower())).T)
            else:
                truth = machine.get(row.input) or getattr(hardware, row.input)
            held.append(row.low <= truth <= row.high)
    assert np.mean(held) > 0.88


def test_single_tiles_say_nothing_of_who_shares_a_link_and_the_plan_then_does():
    machine = invented.server(7, overlap=False)
    first = invented.measured(invented.gemms(40, 1).assign(m=100, n=128), machine)
    fit = majestic.fit(first)
    assert {"bandwidth_scope", "multicast"} <= set(fit.undecided)
    assert (fit.inputs["bandwidth_scope"], fit.inputs["multicast"]) == ("mind", False)
    plan = fit.plan.drop(columns="time_us")
    assert 0 < len(plan) <= 8
    assert majestic.estimate(**{name: plan[name].to_numpy() for name in plan}).fits.all()
    again = majestic.fit(pd.concat([first, invented.measured(plan, machine)]))
    assert again.inputs["bandwidth_scope"] == "tile" and "bandwidth_scope" in again.settled


@seeds([2], [3, 4])
def test_the_plan_from_scratch_runs_and_settles_the_assumptions(seed):
    plan, machine = majestic.fit_plan().drop(columns="time_us"), invented.server(seed)
    assert len(plan) == 64
    assert majestic.estimate(**{name: plan[name].to_numpy() for name in plan}).fits.all()
    fit = majestic.fit(invented.measured(plan, machine))
    assert all(fit.inputs[name] == machine[name] and name in fit.settled for name in OPTIONS)


@seeds([0], [1, 2, 3])
def test_the_plan_from_scratch_settles_both_bandwidths(seed):
    plan, machine = majestic.fit_plan().drop(columns="time_us"), invented.near_the_claims(seed)
    fit = majestic.fit(invented.measured(plan, machine, seed))
    assert {"bandwidth_gbps", "memory_gbps"} <= set(fit.settled)
    link_gbps = fit.inputs["hardware"].bandwidth_gbps
    assert link_gbps == pytest.approx(machine["hardware"].bandwidth_gbps, rel=0.12)
    assert fit.inputs["memory_gbps"] == pytest.approx(machine["memory_gbps"], rel=0.05)


def test_an_outlier_is_not_blamed_on_a_slow_memory():
    machine, _, fit, _ = lab(28)
    assert fit.inputs["memory_gbps"] == machine["memory_gbps"] and "memory_gbps" in fit.undecided


def test_rates_that_rest_on_an_undecided_link_are_undecided():
    # With one size of tile, a slower link and a faster MIND take the same time.
    machine = invented.server(0, overlap=False, edge="pad", bandwidth_gbps=600)
    table = invented.measured(invented.gemms(80, 0).assign(tile_m=256, tile_n=256), machine)
    assert {"bandwidth_gbps", "rates"} <= set(majestic.fit(table).undecided)
    assert "rates" in majestic.fit(table, bandwidth_gbps=600).settled


def test_rates_that_hide_behind_the_transfer_are_undecided():
    plan, machine = majestic.fit_plan().drop(columns="time_us"), invented.server(15, dip=0.3)
    assert "rates" in majestic.fit(invented.measured(plan, machine, 15)).undecided


@pytest.mark.parametrize("gbps", [1000, np.inf])
def test_a_known_memory_is_held(gbps):
    machine, table, _, _ = lab(2)
    fit = majestic.fit(table.head(12), memory_gbps=gbps, **assumptions_of(machine))
    assert fit.inputs["memory_gbps"] == gbps
    assert "memory_gbps" not in (*fit.settled, *fit.undecided)


def test_known_inputs_are_held():
    _, table, _, _ = lab(2)
    fit = majestic.fit(table, overlap=False, bandwidth_gbps=500, hardware=Hardware(pass_ns=70))
    hardware = fit.inputs["hardware"]
    assert (fit.inputs["overlap"], hardware.bandwidth_gbps, hardware.pass_ns) == (False, 500, 70)
    assert {"overlap", "bandwidth_gbps", "pass_ns"}.isdisjoint([*fit.settled, *fit.undecided])


def test_split_rows_counts_and_other_types_are_fitted():
    machine = invented.server(8)
    table = invented.gemms(100, 0, ("BF16", "INT8"), split=True).assign(count=[1, 3] * 50)
    fit = majestic.fit(invented.measured(table, machine))
    assert np.all(invented.errors_pct(fit, table, machine) < [1.5, 4])
    assert fit.inputs["hardware"].rates.name.endswith("but not FP8")


def test_a_row_with_no_tiling_is_taken_as_split_only_where_the_user_says_that_it_may_be():
    table = pd.DataFrame({"m": 8, "k": [8192, 16384], "n": 256, "time_us": [30, 60]})
    scenario = Setup(auto_tiling=True, allow_split=True)
    unsaid = fit_to(scenario, table, held=list(OPTIONS)).fit
    assert unsaid.rows.split_k.tolist() == [1, 1] and "does not split K" in " ".join(unsaid.notes)
    said = fit_to(scenario, table, held=[*OPTIONS, "allow_split"]).fit
    assert (said.rows.split_k > 1).all() and "splits K in 2 rows" in " ".join(said.notes)


@pytest.mark.parametrize("rows", [1, pytest.param(3, marks=pytest.mark.slow), 5])
def test_few_rows_settle_little_and_their_band_is_wide(rows):
    _, table, _, _ = lab(2)
    fit = majestic.fit(table.head(rows))
    assert fit.describes and len(fit.undecided) >= 4
    assert fit.band[0] < 0.85 and fit.band[1] > 1.15


def test_a_machine_of_another_kind_is_called_so_and_its_band_holds():
    shapes = invented.gemms(600, 5)[["m", "k", "n"]]
    # Sides that are not multiples of 3 run at half speed, which no assumption can express.
    time_us = (2 + shapes.prod(axis=1) / 1e9) * np.where(shapes.k % 3, 2, 1)
    fit = majestic.fit(shapes.assign(time_us=time_us).head(200))
    assert not fit.describes and not fit.settled
    assert (1e3 * time_us / predicted_ns(fit, shapes))[200:].between(*fit.band).mean() > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_the_band_holds_on_an_h100(reference, seed):
    table = pd.read_csv(reference / "gpu_times" / "h100_sxm.csv")
    fit = majestic.fit(seen := table.sample(200, random_state=seed))
    rest = table.drop(seen.index)
    types = dict.fromkeys(("type_a", "type_b"), rest.dtype.str.upper())
    ratio = 1e3 * rest.time_us / predicted_ns(fit, rest[["m", "k", "n"]].assign(**types))
    assert not fit.describes and ratio.between(*fit.band).mean() > 0.8


def test_a_file_as_a_lab_saves_it_gives_the_same_fit(tmp_path):
    machine, table, _, _ = lab(2)
    clean = majestic.fit(table, **assumptions_of(machine))
    saved = table.assign(time_us=table.time_us / 1e3, type_a="bfloat16")
    saved = saved.rename(columns={"time_us": "Latency (ms)", "m": "M", "tile_m": "Tile M"})
    path = tmp_path / "lab.csv"
    path.write_text("Run 7\n\n" + saved.to_csv(sep=";", decimal=",", index=False), "utf-8-sig")
    cycles = table.assign(time_us=table.time_us * 1e3).rename(columns={"time_us": "cycles"})
    for source in (path, path.read_bytes(), cycles, pd.concat([table] * 3)):
        fit = majestic.fit(source, **assumptions_of(machine))
        assert predicted_ns(fit, table) == pytest.approx(predicted_ns(clean, table), rel=0.01)
    assert "Count 1" in " ".join(clean.notes)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"m,k,n,time_us\n8,8,8,2\n8,0,8,2", "Row 3.*k"),
        (b"m,k,n,time_us\n8,8,8,-2", "Row 2.*time_us"),
        (b"m,k,n,tile_m,time_us\n8,8,8,128,2\n8,8,8,100,2", "Row 3.*tile_m"),
        (b"m,k,n,aius,time_us\n8,8,8,13,2", "Row 2.*aius"),
        (b"m,k,n,time\n8,8,8,2", "names its unit"),
        (b"m,k,n,time_us\n8,8,8,", "No row has a time"),
    ],
)
def test_a_bad_table_is_refused_by_row(text, words):
    with pytest.raises(InputError, match=words):
        majestic.fit(text)
