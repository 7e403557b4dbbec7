"""A fit on machines with effects that the model lacks, and the plan that has to reveal them."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import majestic
from majestic import Hardware, InputError
from majestic.core.settings import settings_of
from majestic.server.fit import OPTIONS
from majestic.server.fit.api import fit_to
from majestic.server.fit.plan import MOST_OWN_ROWS
from majestic.server.result import design_of
from majestic.server.setup import Setup
from tests.server import invented

PLAN = majestic.fit_plan().drop(columns="time_us")
MACHINE = invented.near_the_claims(2)
ASSUMPTIONS = {name: MACHINE[name] for name in OPTIONS}
GEMM = ["m", "k", "n", "count", "tile_m", "tile_n", "tile_k", "split_k"]


@cache
def fitted(effect):
    return fit_to(Setup(), invented.measured(PLAN, MACHINE, seed=2, effect=effect))


def estimated(table, **inputs):
    table = table.drop(columns="time_us", errors="ignore")
    return majestic.estimate(**{name: table[name].to_numpy() for name in table}, **inputs)


@pytest.mark.parametrize(("quantity", "effect"), invented.EFFECTS.items())
def test_an_effect_is_named_and_the_band_holds_at_both_of_its_ends(quantity, effect):
    fit = fitted(effect).fit
    assert fit.drifts == (quantity,) and fit.summary.startswith("subject to a drift")
    gemms = invented.unseen(fit, MACHINE, seed=2, effect=effect, rows=150).sort_values(quantity)
    assert gemms.is_within.head(30).mean() > 0.8 and gemms.is_within.tail(30).mean() > 0.8


def test_a_faithful_lab_has_no_drift_and_one_band():
    fit = fitted(None).fit
    assert fit.drifts == () and fit.summary.startswith("fitted to 64")
    low, high = fit.band_for(invented.predicted(fit, PLAN))
    assert (set(low), set(high)) == ({fit.band[0]}, {fit.band[1]})


def test_what_could_absorb_a_drift_is_not_settled_and_the_rest_still_is():
    absorbers = {"rates", "pass_ns", "bandwidth_scope"}
    assert absorbers <= set(fitted(None).fit.settled)
    fit = fitted(invented.throttling).fit
    assert absorbers <= set(fit.undecided) and absorbers.isdisjoint(fit.settled)
    assert "edge" in fit.settled and fit.inputs["edge"] == MACHINE["edge"]


def test_a_drift_is_not_mistaken_for_outliers():
    assert fitted(invented.throttling).fit.rows.query("unexplained").index.tolist() == [22, 62]


@pytest.mark.parametrize("step", [{"tokens": 8192}, {"tokens": 128, "aius": 1}])
def test_the_band_holds_for_a_model_that_fills_the_machine_and_for_one_that_does_not(step):
    fit, _, record, _ = fitted(invented.throttling)
    bill = majestic.workload.estimate("llama-3.1-70b", **step, **fit.inputs)
    gemms = bill[GEMM].assign(aius=step.get("aius", 12))
    result, repeats = invented.predicted(fit, gemms), bill["repeat"].to_numpy()
    true_ns = invented.true_ns(gemms, MACHINE, invented.throttling) @ repeats
    low, high = record.band_around(result.total_ns @ repeats, design_of(result), repeats)
    assert low <= true_ns / (result.total_ns @ repeats) <= high
    if "aius" not in step:
        assert high / low < 1.3 < fit.band[1] / fit.band[0]


def test_rates_that_are_held_do_not_hide_a_drift():
    table = invented.measured(PLAN, MACHINE, effect=invented.throttling)
    fit = majestic.fit(table, rates=MACHINE["hardware"].rates, **ASSUMPTIONS)
    assert fit.drifts == ("busy_minds",) and fit.band[0] > 0.9 and fit.band[1] > 1.35


def test_two_effects_are_both_named():
    def both(row, machine, walked):
        in_step = invented.keeping_in_step(row, machine, walked) / walked["total_ns"]
        return in_step * invented.long_sums(row, machine, walked)

    fit = majestic.fit(invented.measured(PLAN, MACHINE, effect=both), **ASSUMPTIONS)
    assert set(fit.drifts) == {"k", "aius"}


def test_a_machine_too_noisy_to_describe_still_has_its_drift_named_and_a_band_at_each_end():
    def doubled(row, machine, walked):
        return walked["total_ns"] * (2 if row["aius"] == 12 else 1)

    def measured(seed):
        table = invented.gemms(150, seed)
        return invented.measured(table, MACHINE, seed, scatter=0.15, effect=doubled)

    fit, unseen = majestic.fit(measured(1), **ASSUMPTIONS), measured(2)
    assert not fit.describes and not fit.settled and "aius" in fit.drifts
    result = invented.predicted(fit, unseen)
    is_within = (1e3 * unseen.time_us / result.total_ns).between(*fit.band_for(result))
    assert is_within.groupby(unseen.aius).mean().min() > 0.75


def test_two_outliers_at_one_end_are_no_drift():
    table = invented.measured(PLAN, MACHINE)
    table.loc[table.k.nlargest(2).index, "time_us"] *= 1.5
    assert majestic.fit(table, **ASSUMPTIONS).drifts == ()


def test_work_beyond_the_measured_end_of_a_drift_is_marked():
    record = fitted(invented.page_misses).record
    huge = majestic.estimate(32768, 32768, 262144, count=16, tile_k=1024)
    assert any(x.startswith("bytes from memory") for x in record.unmeasured(design_of(huge)))


def test_a_saved_fit_keeps_its_drifts_and_one_with_an_unknown_drift_is_refused():
    setting, record = settings_of(Setup)["fit"], fitted(invented.throttling).record
    saved = json.loads(json.dumps(setting.to_json(record)))
    assert setting.parse("fit", saved) == record
    saved["drifts"][0]["quantity"] = "moon"
    with pytest.raises(InputError, match="drifts"):
        setting.parse("fit", saved)


@pytest.mark.parametrize(
    "hardware",
    [Hardware(), Hardware(aius_per_server=2, sram_mib=6), Hardware(aius_per_server=48)],
)
def test_a_quarter_of_the_plan_is_large_work_and_all_of_it_runs(hardware):
    plan = majestic.fit_plan(hardware=hardware)
    result = estimated(plan, hardware=hardware)
    assert len(plan) == 64 and result.fits.all()
    is_large = (plan[["m", "k", "n"]].prod(axis=1) * plan["count"] > 1e11) & (plan.split_k == 1)
    assert is_large.sum() >= 16
    assert (is_large & (result.busy_minds == result.slots)).sum() >= 8


def test_a_plan_drawn_from_a_workload_has_its_gemms_as_they_are_tiled_and_its_types():
    step = {"phase": "decode", "batch": 32, "weights": "FP8", "activations": "FP8"}
    bill = majestic.workload.estimate("llama-3.1-8b", **step, allow_split=True, aius=4)
    plan = majestic.fit_plan(bill, aius=4)
    assert len(plan) == 64 and (plan.type_b == "FP8").mean() > 0.6
    assert len(bill.merge(plan.query("aius == 4"), on=GEMM)) == len(bill)


def test_of_a_long_table_the_plan_takes_the_gemms_that_take_longest_in_all():
    gemms = [majestic.workload.Gemm(f"g{i}", 999, 512, 512 + i, repeat=1 + i) for i in range(40)]
    plan = majestic.fit_plan(majestic.workload.estimate(gemms))
    assert np.array_equal(np.sort(plan.query("m == 999").n), np.arange(552 - MOST_OWN_ROWS, 552))


@pytest.mark.parametrize("work", ["llama-3.1-8b", pd.DataFrame({"m": [1]})])
def test_a_plan_refuses_work_that_is_not_a_bill(work):
    with pytest.raises(InputError, match=r"workload\.estimate"):
        majestic.fit_plan(work)
