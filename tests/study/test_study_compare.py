"""`study.compare` against a slow loop that calls `workload.estimate` for every cell."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from majestic import Hardware, InputError, RateTable, best_tiling, study, workload
from majestic.study import Job
from majestic.workload import Gemm

PUBLISHED_GBPS = 25_600 / 12
DECODE = {"phase": "decode", "batch": 32, "tokens": 4096}
MIX = [
    ("llama-3.1-70b", 0.60, DECODE),
    ("llama-3.1-70b", 0.25, {"phase": "prefill", "tokens": 4096}),
    ("deepseek-v3", 0.15, DECODE),
]
OPTIONS = {
    "2× SRAM": {"sram_mib": 24},
    "2× link": {"bandwidth_gbps": 512},
    "+50% HEXes": {"hexes_per_tile": 18},
    "2× memory bandwidth": {"memory_gbps": 2 * PUBLISHED_GBPS},
}
ASSUMPTIONS = {
    "as set": {},
    "the vendor's schedule": {"allow_split": False},
    "overlap": {"overlap": True},
    "edge tiles clipped": {"edge": "clip"},
    "one link per HEX": {"bandwidth_scope": "hex"},
    "multicast": {"multicast": True},
    "half the memory bandwidth": {},
    "half the rates": {"rate_scale": 0.5},
    "twice the rates": {"rate_scale": 2},
    "a GPU's launch cost": {"launch_ns": 2500},
}
LAYER = Gemm("layer", 64, 4096, 14336)
BF16_ONLY = RateTable("lab", bf16=((64, 900), (1024, 3000), (2048, 2500), (8192, 3500)))


def time_ns(source, keywords):
    figures = {name: value for name, value in keywords.items() if hasattr(Hardware(), name)}
    inputs = {name: value for name, value in keywords.items() if name not in figures}
    inputs["hardware"] = replace(inputs.get("hardware", Hardware()), **figures)
    return workload.estimate(source, **inputs).total_ns.sum()


def slow_speedups(mix, options, assumption, memory_factor=1, **today):
    def timed(source, keywords):
        memory_gbps = memory_factor * keywords.get("memory_gbps", PUBLISHED_GBPS)
        return time_ns(source, keywords | {"memory_gbps": memory_gbps})

    new_times = np.zeros(len(options))
    for source, share, own in mix:
        before = today | own | assumption
        after_ns = np.array([timed(source, before | option) for option in options])
        new_times += share * after_ns / timed(source, before)
    return sum(share for _, share, _ in mix) / new_times


def compared(mix, options, **today):
    jobs = [Job(source, share=share, **own) for source, share, own in mix]
    return study.compare(jobs, options, **today)


def assert_equals_the_loop(mix, options, **today):
    rows = compared(mix, options, **today)
    assert len(rows) == len(options) * len(ASSUMPTIONS)
    for label, assumption in ASSUMPTIONS.items():
        memory_factor = 0.5 if "memory" in label else 1
        expected = slow_speedups(mix, options.values(), assumption, memory_factor, **today)
        found = rows[rows.reading == label].speedup.tolist()
        assert found == pytest.approx(expected, rel=1e-9), label


def test_the_worked_example():
    rows = compared(MIX, OPTIONS)
    assert list(rows.columns[:3]) == ["option", "reading", "speedup"]
    assert list(rows.reading.unique()) == list(ASSUMPTIONS)
    speedups = rows.groupby("reading").speedup.apply(lambda x: x.round(2).tolist())
    assert speedups["as set"] == [1.01, 1.03, 1.13, 1.44]
    assert speedups["the vendor's schedule"] == [1.01, 1.13, 1.06, 1.09]
    assert study.verdict(rows) == (
        "“2× memory bandwidth” wins at 1.44×, ahead of “+50% HEXes” at 1.13×. That would be "
        "overturned by the vendor's schedule. With the vendor's schedule, “2× link” would win."
    )


def test_an_option_whose_memory_cannot_hold_a_job_cannot_run():
    options = {"small": {"memory_gib": 16}, "half": {"memory_gib": "0.5x"}}
    rows = study.compare([Job("llama-3.1-70b")], options)
    assert rows.groupby("option").runs.any().to_dict() == {"small": False, "half": True}
    assert "memory cannot hold its 131 GiB" in rows.why_not[0]


def test_every_cell_of_the_example_equals_the_loop():
    assert_equals_the_loop(MIX, OPTIONS)


def test_every_kind_of_job_and_change_equals_the_loop(tmp_path):
    (tmp_path / "net.csv").write_text("m,k,n,repeat,type_b\n64,999,500,3,FP8\n4000,64,70,1,\n")
    # More rows than are timed at once.
    long = [Gemm(f"g{i}", 1 + 7 * i, 64 + i, 900 - i) for i in range(130)]
    mix = [
        (tmp_path / "net.csv", 3, {"activations": "FP8"}),
        (long, 1, {"aius": 1}),
        ("mixtral-8x7b", 2, {"phase": "decode", "batch": 129, "kv": "FP8"}),
    ]
    options = {
        "two changes": {"clock_ghz": 1.5, "memory_gbps": 900},
        "types": {"weights": "INT4"},
        "finer tiles": {"tile_step": 64, "launch_ns": 0},
        "a reading": {"overlap": True},
    }
    assert_equals_the_loop(mix, options, aius=6, tokens=512, hardware=Hardware(launch_ns=700))


def test_a_given_tiling_and_ones_own_rates_equal_the_loop():
    options = {"link": {"bandwidth_gbps": 99}, "clock": {"clock_ghz": 2}}
    today = {"tiling": (128, 256, 1024), "hardware": Hardware(rates=BF16_ONLY)}
    assert_equals_the_loop([([LAYER], 1, {})], options, **today)


def test_a_lone_gemm_reads_its_b_from_memory_and_a_small_workload_keeps_it_on_chip():
    option = {"memory": {"memory_gbps": 100}}
    before, after = (best_tiling(m=64, k=4096, n=14336, **x) for x in ({}, option["memory"]))
    alone = study.compare([Job(LAYER)], option).speedup[0]
    assert alone == pytest.approx(before.total_ns / after.total_ns) and alone < 0.5
    assert study.compare([Job([LAYER])], option).speedup[0] == pytest.approx(1)


sides = st.integers(1, 20_000)
gemm_jobs = st.tuples(
    st.builds(Gemm, st.just("g"), sides, sides, sides, st.integers(1, 40)).map(lambda g: [g]),
    st.floats(0.01, 100),
    st.fixed_dictionaries({"weights": st.sampled_from(["BF16", "FP8", "NVFP4"])}),
)
mixes = st.lists(gemm_jobs, min_size=1, max_size=3)
CHANGES = {
    "sram_mib": st.floats(1, 40),
    "hexes_per_tile": st.integers(1, 24),
    "bandwidth_gbps": st.floats(8, 4000),
    "minds_per_hex": st.integers(1, 4),
    "pass_ns": st.floats(0, 5000),
}


@settings(max_examples=5)
@given(mixes, st.fixed_dictionaries({}, optional=CHANGES))
def test_random_studies_equal_the_loop(mix, option):
    assert_equals_the_loop(mix, {"it": option})


@settings(max_examples=8)
@given(mixes, st.floats(1, 8))
def test_what_must_hold_under_every_reading(mix, factor):
    options = {
        "nothing": {},
        "all faster": {"clock_ghz": factor, "bandwidth_gbps": 256 * factor}
        | {"memory_gbps": PUBLISHED_GBPS * factor},
        "link": {"bandwidth_gbps": 256 * factor},
        "SRAM": {"sram_mib": 12 * factor},
    }
    speedups = compared(mix, options).pivot(index="reading", columns="option", values="speedup")
    speedups = speedups.drop("a GPU's launch cost")  # Which no option shortens.
    assert np.allclose(speedups["nothing"], 1) and np.allclose(speedups["all faster"], factor)
    assert speedups["link"].between(1 - 1e-9, factor + 1e-9).all()
    assert (speedups["SRAM"] >= 1 - 1e-9).all()


@settings(max_examples=4)
@given(mixes, st.floats(1e-3, 1e3))
def test_only_the_proportions_of_the_shares_matter(mix, scale):
    halved = [(source, share * scale / 2, own) for source, share, own in reversed(mix)]
    assert np.allclose(compared(halved * 2, OPTIONS).speedup, compared(mix, OPTIONS).speedup)


def test_a_job_that_cannot_gain_caps_the_speedup_as_amdahl_says():
    # The second job names its types, so the option leaves it alone.
    fixed = replace(LAYER, type_a="BF16", type_b="BF16")
    option = {"FP8": {"weights": "FP8", "activations": "FP8"}}
    alone = study.compare([Job(LAYER)], option).speedup[0]
    mixed = study.compare([Job(LAYER, 1), Job(fixed, 3)], option).speedup[0]
    assert alone > 1.5 and mixed == pytest.approx(1 / (0.75 + 0.25 / alone))


def test_the_readings_are_the_other_answers_less_those_settled():
    today = {"overlap": True, "bandwidth_scope": "hex", "allow_split": True}
    rows = study.compare([Job([LAYER])], {"link": {"bandwidth_gbps": 512}}, **today)
    speedups = dict(zip(rows.reading, rows.speedup, strict=True))
    for label, assumption in {
        "no overlap": {"overlap": False},
        "one link per MIND": {"bandwidth_scope": "mind"},
        "the vendor's schedule": {"allow_split": False},
    }.items():
        (expected,) = slow_speedups(
            [([LAYER], 1, {})], [{"bandwidth_gbps": 512}], assumption, **today
        )
        assert speedups[label] == pytest.approx(expected)
    settled = ["rates", "bandwidth_scope", "overlap", "memory_gbps", "launch_ns"]
    rows = study.compare([Job(LAYER)], {"none": {}}, settled=settled)
    assert list(rows.reading) == [
        "as set",
        "the vendor's schedule",
        "edge tiles clipped",
        "multicast",
    ]


@pytest.mark.parametrize(
    ("multiple", "figure"),
    [
        ({"bandwidth_gbps": "2x"}, {"bandwidth_gbps": 360}),
        ({"bandwidth_gbps": " 0.5 × "}, {"bandwidth_gbps": 90}),
        ({"hexes_per_tile": "+30%"}, {"hexes_per_tile": 16}),
        ({"memory_gbps": "-50%"}, {"memory_gbps": PUBLISHED_GBPS / 2}),
        ({"aius": "x2"}, {"aius": 6}),
    ],
)
def test_a_multiple_is_one_of_todays_figure(multiple, figure):
    jobs = [Job(Gemm("g", 4096, 4096, 14336))]
    rows = study.compare(jobs, {"a": multiple, "b": figure}, bandwidth_gbps=180, aius=3)
    a, b = (rows.speedup[rows.option == name].tolist() for name in "ab")
    assert a == pytest.approx(b) and a != pytest.approx([1] * len(a))


def test_uncounted_work_is_named_in_the_rows_and_the_verdict():
    partial = workload.Layers([LAYER], uncounted=("2 calls of a fused kernel",))
    rows = study.compare([Job(LAYER), Job(partial)], OPTIONS)
    assert set(rows.uncounted) == {"2 calls of a fused kernel"}
    assert "× on the counted work" in study.verdict(rows)
    assert "uncounted" not in study.compare([Job(LAYER), Job(partial, 0)], OPTIONS)


def test_an_option_that_scales_the_rates_is_halved_with_todays():
    rows = study.compare([Job(LAYER)], {"a": {"rate_scale": 2}, "b": {"clock_ghz": 2}})
    assert np.allclose(rows.speedup[rows.option == "a"], rows.speedup[rows.option == "b"])


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"sram_mib": 0.1}, "no tiling fits in SRAM"),
        ({"aius": 13, "aius_per_server": 12}, "aius must be"),
        ({"rates": BF16_ONLY}, "lab"),
    ],
)
def test_an_option_under_which_a_job_cannot_run_is_marked_and_never_wins(change, why):
    jobs = [Job(LAYER, 99), Job("gpt2", 1, weights="FP8", activations="FP8")]
    rows = study.compare(jobs, {"broken": change | {"clock_ghz": 50}, "sound": {"clock_ghz": 1.1}})
    broken, sound = rows[rows.option == "broken"], rows[rows.option == "sound"]
    assert broken.speedup.isna().all() and not broken.runs.any()
    assert all("cannot run" in text and why in text for text in broken.why_not)
    assert sound.runs.all() and set(sound.why_not) == {""}
    assert study.verdict(rows).startswith("“sound” wins") and "broken" not in study.verdict(rows)
    assert study.verdict(broken) == "No option can run every job."


def test_the_aius_and_the_server_follow_whichever_an_option_sets():
    gemm = [Gemm("big", 16384, 1024, 16384)]
    options = {"small": {"aius_per_server": 4}, "large": {"aius": 24}}
    rows = study.compare([Job(gemm)], options, aius=8)
    expected = [
        time_ns(gemm, {"aius": 8}) / time_ns(gemm, {"aius_per_server": aius}) for aius in (4, 24)
    ]
    assert rows[rows.reading == "as set"].speedup.tolist() == pytest.approx(expected)


def test_gain_per_cost_appears_only_with_a_cost_and_does_not_pick_the_winner():
    options = {"dear": {"clock_ghz": 2, "cost": 50}, "cheap": {"clock_ghz": 1.1, "cost": 0.5}}
    rows = study.compare([Job(LAYER)], options | {"unpriced": {"clock_ghz": 1.2}})
    dear, cheap, unpriced = rows[rows.reading == "as set"].itertuples()
    assert dear.gain_per_cost == pytest.approx((dear.speedup - 1) / 50)
    assert cheap.gain_per_cost > dear.gain_per_cost and math.isnan(unpriced.gain_per_cost)
    assert study.verdict(rows).startswith("“dear” wins")
    assert "cost" not in study.compare([Job(LAYER)], OPTIONS)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"a": {"clock_ghz": 2}, "b": {"cores_per_mind": 8}}, "“a” and “b” tie at"),
        ({"slower": {"clock_ghz": 0.5}}, "No option gains. That holds under every assumption"),
        ({"clock": {"clock_ghz": 1.03}}, "no option would gain"),
    ],
)
def test_a_verdict_with_no_one_winner(options, words):
    assert words in study.verdict(study.compare([Job(LAYER)], options))


def test_twelve_by_twelve_reports_its_progress_and_one_more_is_refused():
    jobs = [Job(Gemm("g", m, 64, 64)) for m in range(1, 14)]
    options, steps = {f"{n} GHz": {"clock_ghz": n} for n in range(1, 14)}, []
    twelve = dict(list(options.items())[:12])
    rows = study.compare(jobs[:12], twelve, progress=lambda done, total: steps.append(done / total))
    assert len(rows) == 12 * len(ASSUMPTIONS)
    assert steps == sorted(steps) and steps[0] < 0.05 and steps[-1] == 1
    with pytest.raises(InputError, match="from 1 to 12 jobs; got 13"):
        study.compare(jobs, twelve)
    with pytest.raises(InputError, match="from 1 to 12 options; got 13"):
        study.compare(jobs[:1], options)


@pytest.mark.parametrize(
    ("jobs", "options", "today", "words"),
    [
        ([], OPTIONS, {}, "from 1 to 12 jobs; got 0"),
        (["gpt2"], OPTIONS, {}, "jobs must be a list of Job"),
        ([Job(LAYER, 0)], OPTIONS, {}, "share is 0"),
        ([Job(LAYER), Job("gpt2", batch=0)], OPTIONS, {}, r"Job 2 \(gpt2\): batch must be"),
        ([Job("gpt2", bach=2)], OPTIONS, {}, r"Job 1 \(gpt2\): 'bach' is not one of"),
        ([Job(LAYER)], {"big": {"sram": 24}}, {}, "Option 'big': 'sram' is not one of"),
        ([Job(LAYER)], {"big": {"sram_mib": -1}}, {}, "Option 'big': sram_mib must be"),
        ([Job(LAYER)], {"big": {"sram_mib": [8, 9]}}, {}, "sram_mib must be a single value"),
        ([Job(LAYER)], {"big": {"sram_mib": "0x"}}, {}, "Option 'big': The multiple of sram_mib"),
        ([Job(LAYER)], {"big": {"hexes_per_tile": "8x"}}, {}, "'big': hexes_per_tile .* got 96"),
        ([Job(LAYER)], {"big": {"cost": 0}}, {}, "Option 'big': cost must be"),
        ([Job(LAYER)], {"big": 24}, {}, "Option 'big': its changes must be"),
        ([Job(LAYER)], {"low": {"weights": "FP3"}}, {}, "option 'low': weights must be"),
        ([Job(LAYER)], {"": {}}, {}, "name must be some text"),
        ([Job(LAYER)], OPTIONS, {"sram_mib": 0.1}, "Job 1 cannot run today"),
        ([Job(LAYER)], OPTIONS, {"settled": ["rain"]}, "settled must be one of"),
        ([Job(LAYER)], OPTIONS, {"tiling": 128}, "tiling must be"),
    ],
)
def test_bad_input_is_named(jobs, options, today, words):
    with pytest.raises(InputError, match=words):
        study.compare(jobs, options, **today)


@pytest.mark.parametrize("share", [-1, math.nan, math.inf, "most"])
def test_a_bad_share_is_named(share):
    with pytest.raises(InputError, match="share must be a number"):
        Job("gpt2", share=share)
