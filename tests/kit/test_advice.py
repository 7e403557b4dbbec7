"""Advice holds: what a sentence names, typed in as it is printed, does what the sentence says."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import majestic
from majestic.core.units import duration
from majestic.features.compare import baseline
from majestic.kit.analysis.diagnosis import diagnose
from majestic.kit.analysis.subject import Subject
from majestic.kit.catalogue import SCREENS, blocks_of, view_or_notice
from majestic.kit.content import advice
from majestic.kit.links.link import from_link, to_link
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Notice, Table
from majestic.kit.workload_settings import workload_changes
from majestic.workload import Gemm, Layers
from majestic.workload.timing import SERVER_INPUTS

DECODE = Scenario(m=1, k=8192, n=28672, auto_tiling=True)
PREFILL = Scenario(m=2048, k=4096, n=14336, auto_tiling=True)
LLAMA = Scenario(subject="workload", preset="llama-3.1-70b", phase="decode", batch=32, tokens=4096)
SERVERS = {
    "aius": st.integers(1, 12),
    "overlap": st.booleans(),
    "edge": st.sampled_from(["pad", "clip"]),
    "bandwidth_scope": st.sampled_from(["mind", "hex", "aiu"]),
    "multicast": st.booleans(),
    "pass_ns": st.sampled_from([0, 800]),
    "allow_split": st.booleans(),
}
GEMMS = st.builds(
    Scenario,
    **dict.fromkeys("mkn", st.integers(1, 40) | st.integers(1, 20_000)),
    auto_tiling=st.booleans(),
    tile_k=st.sampled_from([None, 512]),
    split_k=st.sampled_from([1, 1, 4]),
    memory_gbps=st.none() | st.floats(50, 5000),
    **SERVERS,
)
MODELS = st.builds(
    Scenario,
    subject=st.just("workload"),
    preset=st.sampled_from(["llama-3.1-8b", "mixtral-8x7b"]),
    phase=st.sampled_from(["prefill", "decode"]),
    batch=st.integers(1, 40),
    tokens=st.integers(1, 4096),
    **SERVERS,
)


def time_ns(s):
    """By the public path, not by the one that gave the advice."""
    if s.subject == "gemm":
        return s.result.total_ns
    inputs = {name: s.inputs()[name] for name in SERVER_INPUTS}
    return majestic.workload.estimate(s.workload, **s.step, **inputs).total_ns.sum()


def tab(name, s, key):
    screen = SCREENS[name]
    return blocks_of(screen, s, screen.view(s).panel(key))


@settings(max_examples=35)
@given(GEMMS | MODELS)
def test_a_button_gives_the_time_that_its_notice_names(s):
    for notice in (*advice.notices(s, s.subject, advice.remedy), advice.with_split(Subject.of(s))):
        for action in notice.actions if notice else ():
            if action.label.startswith(("Try", "Apply", "Use the vendor")):
                after = s.changed(**action.changes)
                assert duration(time_ns(after)) in f"{notice.text} {action.label}"
                assert Subject.of(after).now.runs


@settings(max_examples=25)
@given(GEMMS | MODELS.map(lambda s: s.changed(allow_split=False)))
def test_a_flip_typed_as_printed_flips_the_bottleneck(s):
    sentence = tab("hardware", s.changed(sweep_x_values="12", sweep_y_values="256"), "sweep")[-1]
    names = {setting.label: name for name, setting in reversed(SETTINGS.items())}
    for worded, label, value in re.findall(r"to ([a-z ]+) at ([\w ]+) = ([\d,.]*\d)", sentence):
        after = Subject.of(s.changed(**{names[label]: value})).now.bottleneck
        assert advice.BOTTLENECKS[after] == worded
        assert after != Subject.of(s).now.bottleneck


@pytest.mark.parametrize("gbps", [None, "unlimited"])
def test_memory_is_among_the_flips(gbps):
    sentence = tab("hardware", Scenario(m=2048, k=4096, n=14336, memory_gbps=gbps), "sweep")[-1]
    assert "to memory at Memory per AIU = " in sentence


@settings(max_examples=40)
@given(GEMMS | MODELS)
def test_nothing_that_closes_the_gap_goes_under_the_floor(s):
    found = diagnose(Subject.of(s))
    times_ns = [loss.without_ns for loss in found.losses]
    times_ns += [found.remedy.total_ns] if found.remedy else []
    assert all(found.floor_ns <= ns * (1 + 1e-9) <= found.total_ns * (1 + 1e-8) for ns in times_ns)
    if found.remedy:
        after = diagnose(Subject.of(s.changed(**found.remedy.changes)))
        assert after.floor_ns == pytest.approx(found.floor_ns)
    if found.floor_remedy:
        after = diagnose(Subject.of(s.changed(**found.floor_remedy.changes)))
        assert after.floor_ns < found.floor_ns


def test_a_loss_is_worth_what_removing_it_would_win():
    """The GEMM pads one row to 128, but memory's floor is only 2.8 times lower."""
    vendors = DECODE.changed(allow_split=False)
    worth = {x.cause: time_ns(vendors) / x.without_ns for x in diagnose(Subject.of(vendors)).losses}
    clipped = majestic.estimate(1, 8192, 28672, tile_m=128, tile_n=128, tile_k=2048, edge="clip")
    assert max(worth, key=worth.get) == "padding"
    assert worth["padding"] == pytest.approx(time_ns(vendors) / clipped.total_ns, rel=0.01)
    assert round(worth["padding"], 1) == 2.8


@pytest.mark.parametrize(
    ("s", "floor", "needs", "gap", "change"),
    [
        # 2 × 8192 × 28672 bytes at 25.6 TB/s, and 2 × 2048 × 4096 × 14336 FLOP at 18.7 PFLOP/s.
        (DECODE, "memory", "reading B from memory needs", "1.21× the 18.4 µs", "Overlap"),
        (PREFILL, "compute", "computing at the peak needs", "1.56× the 12.8 µs", "Overlap"),
        (DECODE.changed(allow_split=False), "memory", "reading B", "2.83× the 18.4 µs", "Split-K"),
        (
            PREFILL.changed(bandwidth_scope="tile"),
            "compute",
            "computing",
            "the 12.8 µs",
            "Multicast",
        ),
    ],
)
def test_every_screen_gives_the_same_diagnosis(s, floor, needs, gap, change):
    views = {name: SCREENS[name].view(s) for name in ("single", "roofline", "batch", "sram")}
    for name in ("single", "roofline"):
        assert f"{gap} that {needs}" in views[name].headline
    assert f" is {floor}-bound" in views["roofline"].headline
    for name in ("batch", "sram"):
        (metric,) = (x for x in views[name].metrics if x.value.endswith("its floor"))
        assert metric.label.lower() in views["roofline"].headline.lower()
        assert metric.note.startswith(needs)
        assert f"{metric.value.split()[0]} the " in views["single"].headline
    (own,), (linked,) = views["single"].notices, views["roofline"].notices
    assert change in linked.text and own.text.startswith(linked.text)
    assert list(views["sram"].notices) == [linked]


@pytest.mark.parametrize(
    ("s", "binds"),
    [
        (DECODE, "Memory-bound"),
        (PREFILL, "Compute-bound"),
        (PREFILL.changed(bandwidth_scope="tile"), "Held back by the links"),
        (PREFILL.changed(launch_ns=1e6), "Held back by overhead"),
        (Scenario(), "Held back by idle MINDs"),
    ],
)
def test_a_floor_is_said_to_bind_only_where_it_is_most_of_the_time(s, binds):
    assert advice.floor_metric(Subject.of(s)).label == binds


def test_a_workload_of_one_gemm_has_that_gemms_floor():
    table = Layers([Gemm("a", 2048, 4096, 14336)])
    s = Scenario(subject="workload").changed(**workload_changes(table))
    on_its_own = SCREENS["single"].view(PREFILL.changed(b_on_chip=1)).headline  # SXM holds it.
    assert SCREENS["workload"].view(s).headline.endswith(on_its_own.partition(" takes ")[2])


def test_what_holds_a_gemm_back_is_what_its_remedy_removes():
    heads = Scenario(m=2048, k=128, n=2048, count=32, auto_tiling=True)
    (notice,) = SCREENS["single"].view(heads).notices
    assert notice.text.startswith("Overlap")
    assert advice.bound(Subject.of(heads)).endswith("held back by the lack of overlap")


def test_where_no_change_closes_the_gap_the_largest_loss_is_named():
    (notice,) = SCREENS["single"].view(Scenario(auto_tiling=True)).notices
    assert notice.text.startswith("The largest loss") and "idle MINDs" in notice.text


@pytest.mark.parametrize("name", ["single", "roofline", "batch", "sram", "tiling"])
def test_a_gemm_too_large_for_memory_gets_no_ratio_to_its_floor(name):
    view = SCREENS[name].view(DECODE.changed(memory_gib=0.25))
    said = " ".join([view.headline, *(" ".join(metric) for metric in view.metrics)])
    assert "✗ not runnable" in said and not re.search("× (the|its)", said) and not view.runnable
    assert "needs 448 MiB of the server's 256 MiB" in view.notices[0].text


@pytest.mark.parametrize("name", ["single", "tiling"])
def test_split_k_is_offered_with_what_it_assumes(name):
    (offer,) = SCREENS[name].view(DECODE.changed(allow_split=False)).notices
    assert "22.2 µs" in offer.text and "if links can carry partial sums" in offer.text
    assert duration(time_ns(DECODE.changed(**offer.actions[0].changes))) == "22.2 µs"


@pytest.mark.parametrize(
    "name", ["single", "roofline", "batch", "sram", "tiling", "compare", "hardware"]
)
def test_split_k_stands_beside_the_vendors_schedule(name):
    times = {metric.value: metric.note for metric in SCREENS[name].view(DECODE).metrics}
    assert "51.9 µs on the vendor's schedule" in times["22.2 µs"]


def test_a_type_that_is_only_stored_says_so():
    (notice, *_) = SCREENS["single"].view(Scenario(type_b="INT4")).notices
    assert "stored as INT4, computed as BF16" in notice.text


def test_an_overflow_too_small_to_show_is_worded_as_one():
    assert "needs 8 KiB more than a HEX's 12 MiB" in SCREENS["sram"].view(Scenario(k=1281)).headline


def test_turning_automatic_tiling_off_keeps_the_tiling():
    s = Scenario(m=2048, k=1024, n=4096, auto_tiling=True, allow_split=False)
    held = s.changed(auto_tiling=False)
    assert (held.tile_m, held.tile_n, held.tile_k) == (128, 128, None)
    assert held.result.total_ns == s.result.total_ns


def test_hardware_speaks_of_the_model_and_sweeps_it():
    s = LLAMA.changed(sweep_x_values="8,16", sweep_y_values="128,512")
    assert SCREENS["hardware"].view(s).headline.startswith("llama-3.1-70b decode, batch 32")
    for cell in tab("hardware", s, "sweep")[0].data().itertuples():
        hardware = majestic.Hardware(sram_mib=cell.sram_mib, bandwidth_gbps=cell.bandwidth_gbps)
        alone = majestic.workload.estimate(
            s.preset, phase="decode", batch=32, tokens=4096, hardware=hardware
        )
        assert cell.total_ns == pytest.approx(alone.total_ns.sum())


def test_a_baseline_keeps_its_own_workload_through_a_link():
    before = Scenario(subject="workload", phase="decode")
    after = before.changed(**baseline.pinned(before), weights="FP8")
    view = SCREENS["compare"].view(from_link(to_link(after)).scenario.changed(tab="baseline"))
    _, table = view.panel("baseline").build()
    assert f"takes {duration(time_ns(after))}, against the baseline's" in view.headline
    assert table.rows[0][:3] == ["Weights", "checkpoint", "FP8"]
    assert table.rows[1][:3] == ["Total time", duration(time_ns(before)), duration(time_ns(after))]


@pytest.mark.parametrize("subject", ["gemm", "workload"])
def test_a_baseline_that_cannot_run_is_marked_and_gets_no_ratio(subject):
    before = Scenario(subject=subject, keep_tiling=True)
    blocks = baseline.blocks(before.changed(**baseline.pinned(before), keep_tiling=False))
    table = next(block for block in blocks if isinstance(block, Table))
    row = next(r for r in reversed(table.rows) if r[0].startswith(("Workload", "Total")))
    assert "not runnable" in row[1] and "not runnable" not in row[2] and row[3] == ""


def test_a_vast_search_is_refused_by_its_limit_with_a_way_on():
    s = DECODE.changed(m=65_536, k=65_536, n=65_536, tile_step=16, allow_split=True)
    refusal = view_or_notice(SCREENS["batch"], s)
    assert isinstance(refusal, Notice) and "limit of 25,000,000 tilings" in refusal.text
    assert refusal.actions


@pytest.mark.parametrize(
    ("name", "tab"), [("workload", ""), ("hardware", ""), ("compare", ""), ("compare", "baseline")]
)
def test_with_work_uncounted_a_screen_says_at_least_and_takes_no_ratio(name, tab):
    def said(uncounted):
        table = Layers([Gemm("a", 64, 4096, 4096)], uncounted=uncounted)
        s = Scenario(subject="workload", tab=tab).changed(**workload_changes(table))
        view = SCREENS[name].view(s.changed(**baseline.pinned(s), bandwidth_gbps=100))
        return view.headline, " ".join([view.headline, *(x.text for x in view.notices)])

    headline, everything = said(("2 calls of an unknown operator",))
    assert "at least" in headline and not re.search("× (faster|slower)", everything)
    headline, everything = said(())
    assert "at least" not in headline and re.search("× (faster|slower)", everything)
