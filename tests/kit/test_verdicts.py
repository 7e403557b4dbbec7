"""Every screen gives one verdict: the same time, the same fault and the same caveats."""

import json
import re

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import majestic
from majestic import gpu, serving
from majestic.core.dtypes import TYPES
from majestic.features.compare.baseline import pinned
from majestic.features.study.entries import Study
from majestic.kit.analysis.subject import Subject
from majestic.kit.catalogue import SCREENS, blocks_of, view_of, view_or_notice
from majestic.kit.charts.chart import Chart
from majestic.kit.content import wording
from majestic.kit.links.link import from_link, to_link
from majestic.kit.scenario import Scenario
from majestic.kit.view import Notice, flattened
from majestic.kit.workload_settings import workload_changes
from majestic.server.assumptions import Verdict
from majestic.server.fit.record import FitRecord
from majestic.server.inputs import OP_KINDS
from majestic.server.setup import values_of
from majestic.shell.cli import main
from majestic.workload import Gemm, Layers, presets

STEP = {"preset": "llama-3.1-70b", "phase": "decode", "batch": 32, "tokens": 4096}
LLAMA = Scenario(subject="workload", **STEP)
SERVERS = st.fixed_dictionaries(
    {
        "aius": st.integers(1, 12),
        "overlap": st.booleans(),
        "multicast": st.booleans(),
        "edge": st.sampled_from(["pad", "clip"]),
        "bandwidth_scope": st.sampled_from(["mind", "hex", "server"]),
        "memory_gbps": st.sampled_from([None, 100, np.inf]),
    }
)


def command_json(*arguments):
    result = CliRunner().invoke(main, [*arguments, "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("sides", "floor", "times_us"),
    [
        ((1, 8192, 28672), "memory", (18.4, 22.2, 51.9)),
        ((2048, 4096, 14336), "compute", (12.8, 20, 25.3)),
    ],
)
def test_the_floor_the_best_tiling_and_the_vendors_schedule(sides, floor, times_us):
    best, vendors = majestic.best_tiling(*sides), majestic.best_tiling(*sides, allow_split=False)
    found_ns = best.floor_ns, best.total_ns, vendors.total_ns
    assert (best.floor, tuple(round(ns / 1e3, 1) for ns in found_ns)) == (floor, times_us)


def test_a_search_keeps_the_split_that_it_is_given():
    assert majestic.best_tiling(1, 8192, 28672, split_k=3).split_k == 3
    assert set(majestic.workload.estimate("gpt2", split_k=2).split_k) == {2}


@settings(max_examples=60)
@given(
    sides=st.tuples(*[st.integers(1, 200) | st.integers(1, 30_000)] * 3),
    server=SERVERS,
    types=st.tuples(*[st.sampled_from(TYPES)] * 2),
    op_kind=st.sampled_from([*OP_KINDS]),
    shares=st.tuples(st.floats(0, 1), st.floats(0.01, 1)),
    count=st.integers(1, 300),
)
def test_no_tiling_beats_the_floor(sides, server, types, op_kind, shares, count):
    inputs = server | {"type_a": types[0], "type_b": types[1], "op_kind": op_kind, "count": count}
    inputs |= {"b_on_chip": shares[0], "unmasked_share": shares[1]}
    tile, tile_k, split_k = np.ix_([128, 384, 1024], [64, 700, 10**6], [1, 7, 500])
    by_hand = majestic.estimate(*sides, **inputs, tile_m=tile, tile_k=tile_k, split_k=split_k)
    best = majestic.best_tiling(*sides, **inputs)
    assert np.all(by_hand.floor_ns == best.floor_ns)
    assert min(by_hand.total_ns.min(), best.total_ns) >= best.floor_ns * (1 - 1e-12)


@settings(max_examples=20)
@given(
    key=st.sampled_from(["gpt2", "mixtral-8x7b", "deepseek-v3", "qwen3.5-35b-a3b"]),
    phase=st.sampled_from(["prefill", "decode"]),
    batch=st.integers(1, 64),
    tokens=st.integers(1, 1024),
    server=SERVERS,
)
def test_no_assumption_about_the_schedule_beats_a_workloads_floor(
    key, phase, batch, tokens, server
):
    step = {"phase": phase, "batch": batch, "tokens": tokens}
    rows = majestic.workload.estimate(key, **step, **server)
    assert (rows.total_ns >= rows.floor_ns * (1 - 1e-12)).all()
    subject = Subject.of(Scenario(preset=key, **step, **server), "workload")
    assert subject.now.floor_ns == pytest.approx(rows.floor_ns.sum())
    times_ns = [ns for label, ns in subject.assumed_ns.items() if label != "twice the rates"]
    assert min(times_ns) >= subject.now.floor_ns * (1 - 1e-12)


def test_no_screen_runs_what_memory_cannot_hold():
    study = Study().changed(jobs=[STEP], options=[{"clock_ghz": "2x"}])
    s = LLAMA.changed(memory_gib=16, study=study)
    for name in ("workload", "hardware", "compare"):
        view = view_of(SCREENS[name], s)
        said = " ".join([view.headline, *(notice.text for notice in view.notices)])
        assert not view.runnable and "of the server's 16 GiB of memory" in said
        assert not re.search("× (faster|slower)", said)
    refusal = view_or_notice(SCREENS["study"], s)
    assert isinstance(refusal, Notice) and "memory cannot hold" in refusal.text


@pytest.mark.parametrize(("memory_gib", "runs"), [(130.5, False), (132, True)])
def test_a_workload_and_serving_agree_on_what_memory_holds(memory_gib, runs):
    rows = majestic.workload.estimate("llama-3.1-70b", phase="decode", memory_gib=memory_gib)
    server = serving.Server(memory_gib=memory_gib)
    served = serving.estimate("llama-3.1-70b", server, prompt_tokens=127, output_tokens=1)
    assert (rows.attrs["fault"] == "") == served.fits == runs
    assert rows.attrs["held_bytes"] == pytest.approx(served.resident_bytes)


def test_a_baseline_pins_the_memorys_size():
    s = LLAMA.changed(**pinned(LLAMA.changed(memory_gib=16)), tab="baseline")
    before, now = view_of(SCREENS["compare"], from_link(to_link(s)).scenario).metrics[:2]
    assert "not runnable" in before.value and "not runnable" not in now.value


@pytest.mark.parametrize("name", ["workload", "compare", "hardware", "serving", "study"])
def test_a_readers_warning_is_on_every_answer_chart_and_download(name):
    model = presets()["llama-3.1-8b"].model_copy(update={"notes": ("Warning: odd types",)})
    study = Study().changed(jobs=[{"config": model, "name": "x"}], options=[{"clock_ghz": "2x"}])
    view = view_of(SCREENS[name], LLAMA.changed(**workload_changes(model), study=study))
    assert sum("Warning: odd types" in notice.text for notice in view.notices) == 1
    chart = next(x for x in flattened(view.panels[0].build()) if isinstance(x, Chart))
    assert "odd types" in json.dumps(chart.slide()["layout"]["annotations"])
    assert "odd types" in chart.data().caveats.iloc[0]


@pytest.mark.parametrize(
    "step",
    [
        {"preset": "llama-3.1-8b", "phase": "prefill", "tokens": 65_536},
        {"preset": "deepseek-v3", "phase": "decode", "batch": 8, "tokens": 4096},
        {"preset": "qwen3.5-35b-a3b", "phase": "decode", "keep_tiling": True, "tile_k": 512},
    ],
)
def test_an_opened_row_takes_the_time_that_it_took_in_the_table(step):
    s = Scenario(subject="workload", **step)
    table = view_of(SCREENS["workload"], s).panel("gemms").build()[0]
    each_ns = table.data().nlargest(len(table.rows), "total_ns").each_ns
    opened = [from_link(to_link(s.changed(**action.changes))).scenario for action in table.actions]
    assert [one.result.total_ns for one in opened] == pytest.approx(each_ns.tolist())
    named = [text for one in opened for text in wording.what_ifs(one).values()]
    assert named and not re.search(r"\d{8}", " ".join(named))


def test_each_lead_is_one_aius_under_that_assumption():
    sides = {"m": 64, "k": 8192, "n": 8192}
    flags = [f"--{name}={side}" for name, side in sides.items()]
    _, row = command_json("compare", *flags, "--auto-tiling", "--chips", "h100_sxm")["chips"]
    theirs = gpu.estimate(**sides, chip="h100_sxm", basis="calibrated")

    def aiu_ns(**changes):
        return majestic.best_tiling(**sides, aius=1, **changes).total_ns

    expected = {
        "as set": theirs.total_ns / aiu_ns(),
        "the vendor's schedule": theirs.total_ns / aiu_ns(allow_split=False),
        "overlap": theirs.total_ns / aiu_ns(overlap=True),
        "edge tiles clipped": theirs.total_ns / aiu_ns(edge="clip"),
        "one link per HEX": theirs.total_ns / aiu_ns(bandwidth_scope="hex"),
        "multicast": theirs.total_ns / aiu_ns(multicast=True),
        "half the memory bandwidth": theirs.total_ns / aiu_ns(memory_gbps=25_600 / 24),
        "half the rates": theirs.total_ns / aiu_ns(hardware=majestic.Hardware(rate_scale=0.5)),
        "twice the rates": theirs.total_ns / aiu_ns(hardware=majestic.Hardware(rate_scale=2)),
        "a GPU's launch cost": theirs.total_ns / aiu_ns(hardware=majestic.Hardware(launch_ns=2500)),
        "the GPU at its band's fast end": theirs.low_ns / aiu_ns(),
        "the GPU at its band's slow end": theirs.high_ns / aiu_ns(),
    }
    assert row["leads"] == pytest.approx(expected) and [*row["leads"]] == [*expected]
    assert row["ratio"] == pytest.approx(expected["as set"])


@pytest.mark.parametrize(
    ("leads", "sentence"),
    [
        ({"as set": 1.2, "a": 1.1}, "That holds under every assumption"),
        ({"as set": 1.2, "a": 0.9, "b": 3, "c": 0.5}, "That would be overturned by c or a"),
        ({"as set": 0.8, "a": 1.1, "b": 0.1, "c": 2}, "That would be overturned by c or a"),
    ],
)
def test_a_verdict_names_what_overturns_it_largest_first(leads, sentence):
    assert Verdict(leads).sentence() == sentence


def long_table(rows, largest_power):
    sides = 2 ** np.random.default_rng(1).uniform(3, largest_power, (rows, 3))
    layers = Layers([Gemm(f"g{row}", *each) for row, each in enumerate(sides.astype(int).tolist())])
    return Scenario(subject="workload").changed(**workload_changes(layers))


def test_a_long_tables_sample_moves_as_the_whole_table_does():
    subject = Subject.of(long_table(rows=2000, largest_power=13))
    for assumption in subject.assumptions:
        whole = subject.under(**assumption.applied_to(values_of(subject.setup)))
        assert subject.assumed_ns[assumption.label] == pytest.approx(whole.total_ns, rel=0.12)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["workload", "compare", "hardware"])
@pytest.mark.parametrize(("rows", "largest_power"), [(150, 14), (600, 17)])
def test_a_long_table_opens(name, rows, largest_power):
    scenario = long_table(rows, largest_power)
    SCREENS[name].prepare(scenario)
    assert not isinstance(view_or_notice(SCREENS[name], scenario), Notice)


@pytest.mark.slow
def test_a_long_table_is_swept_on_a_sample_and_says_so():
    screen, scenario = SCREENS["hardware"], long_table(rows=2000, largest_power=12)
    chart, note, *_ = blocks_of(screen, scenario, view_of(screen, scenario).panel("sweep"))
    cells = chart.data().query("sram_mib == 12 and bandwidth_gbps == 256")
    assert cells.total_ns.tolist() == pytest.approx([Subject.of(scenario).now.total_ns])
    assert "a sample of" in note


def test_a_tile_step_too_fine_to_search_is_left_out_of_the_sensitivity():
    roomy = Scenario(m=10**8, k=64, n=10**8, sram_mib=1024, tiles_per_mind=1, minds_per_hex=1)
    roomy = roomy.changed(auto_tiling=True, memory_gib=np.inf)
    assert not isinstance(view_or_notice(SCREENS["hardware"], roomy), Notice)


@pytest.mark.parametrize("name", ["single", "roofline", "batch", "sram", "tiling", "compare"])
def test_a_gemm_that_memory_cannot_hold_is_marked_on_its_chart(name):
    cramped = Scenario(m=4096, k=65536, n=65536, auto_tiling=True, memory_gib=1)
    blocks = flattened(view_of(SCREENS[name], cramped).panels[0].build())
    chart = next(block for block in blocks if isinstance(block, Chart))
    assert "NOT RUNNABLE: needs 9 GiB of the server's 1 GiB of memory" in chart.footnote


@pytest.mark.parametrize("room", [1, 64])
def test_batch_speaks_of_no_batch_that_memory_cannot_hold(room):
    side = 65536
    memory_gib = 2 * (side * side + room * 2 * side) / 2**30
    view = view_of(
        SCREENS["batch"], Scenario(m=1, k=side, n=side, tile_k=64, memory_gib=memory_gib)
    )
    assert view.metrics[0][1:] == (str(room), "no more can be held")
    titles = [x.title for x in flattened(view.panels[1].build()) if isinstance(x, Chart)]
    assert f"highest at batch {room}:" in titles[0]


def test_an_assumption_that_could_not_be_tried_is_not_said_to_hold():
    no_fp8 = Scenario(rates=majestic.RateTable("half", bf16=((64, 900), (4096, 4000))))
    headline = view_of(SCREENS["serving"], no_fp8).headline
    assert headline.endswith("holds under every assumption that gives a ratio.")


@pytest.mark.parametrize("name", ["single", "workload", "compare", "serving"])
@pytest.mark.parametrize("auto_tiling", [True, False])
def test_a_fits_band_stands_next_to_the_figure_that_it_bounds(name, auto_tiling):
    fit = FitRecord(80, (0.95, 1.06), True, (), ("BF16",), (), ())
    metrics = view_of(SCREENS[name].at_once, Scenario(fit=fit, auto_tiling=auto_tiling)).metrics
    notes = [metric.note for metric in metrics if "by your timings" in metric.note]
    assert notes and all("by your timings" in note.split(";")[0] for note in notes)
