import json
import re

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from majestic import Hardware, gpu, serving
from majestic.analysis.serving import contest
from majestic.charts.chart import Chart
from majestic.cli import main
from majestic.report import Pack
from majestic.scenario import Scenario
from majestic.scenario.link import from_link, to_link
from majestic.screens import serving_tie, workload
from majestic.screens.catalogue import SCREENS, view_or_notice
from majestic.screens.serving import machines, view
from majestic.screens.view import Notice, Table

LLAMA = Scenario(preset="llama-3.1-70b", gpus=8)


def parts(s, tab, kind):
    return [part for part in view(s).panel(tab).build() if isinstance(part, kind)]


def tpot_ns(machine, users=32):
    return serving.estimate("llama-3.1-70b", machine, concurrency=users).tpot_ns


def test_the_headlines_figures_tie_as_printed_and_a_little_less_does_not():
    printed = re.fullmatch(
        r"To tie 8 × H100 SXM .* of ([\d,]+) GB/s per AIU and ([\d.]+)× the MACs/cycle; "
        r"with split-K, ([\d,]+) GB/s per AIU\.",
        view(LLAMA).headline,
    )
    gbps, scale, split_gbps = (float(text.replace(",", "")) for text in printed.groups())
    node_ns, faster = tpot_ns(serving.Node("h100_sxm", 8)), Hardware(rate_scale=scale)
    for needed, inputs in ((gbps, {"hardware": faster}), (split_gbps, {"allow_split": True})):
        enough, short = (tpot_ns(serving.Server(needed * x, **inputs)) for x in (1, 0.98))
        assert enough <= node_ns < short
    assert tpot_ns(serving.Server()) > node_ns  # So memory alone will not do.


@settings(max_examples=12)
@given(
    preset=st.sampled_from(["llama-3.1-8b", "gpt-oss-20b", "gemma-3-27b", "qwen3.5-35b-a3b"]),
    concurrency=st.integers(1, 60),
    aius=st.integers(1, 12),
    overlap=st.booleans(),
    edge=st.sampled_from(["pad", "clip"]),
    bandwidth_scope=st.sampled_from(["mind", "hex", "aiu"]),
    rate_scale=st.sampled_from([0.33, 1]),
)
def test_every_need_ties_and_nothing_suffices_only_where_that_is_so(**chosen):
    s = Scenario(**chosen)
    for split, need in enumerate(serving_tie.needs(contest(s))):
        field = contest(s.changed(**need._asdict()) if need else s.changed(rate_scale=1000))
        assert (field.servers[split].now.tpot_ns <= field.rival.now.tpot_ns) == bool(need)


def test_no_ratio_is_worded_until_a_bandwidth_is_given():
    assert not re.search("faster|slower", view(LLAMA).headline)
    assert view(LLAMA).metrics[1].label == "Majestic, ideal memory"
    slower = tpot_ns(serving.Server(2000)) / tpot_ns(serving.Node("h100_sxm", 8))
    assert f"{slower:.3g}× slower than 8 × H100" in view(LLAMA.changed(memory_gbps=2000)).headline


def test_where_nothing_suffices_the_cause_is_named_and_each_button_lifts_it():
    s = LLAMA.changed(bandwidth_scope="aiu")
    assert "needs more than faster memory" in view(s).headline
    notice = view(s).notices[0]
    assert "on link transfer" in notice.text and notice.actions
    for action in notice.actions:
        assert any(serving_tie.needs(contest(s.changed(**action.changes))))


def test_each_chip_starts_at_the_fewest_gpus_that_hold_the_model_and_its_users():
    """129 GiB of weights, and 0.625 GiB for each user."""
    s = Scenario(preset="llama-3.1-70b")
    names = [node.name for node in contest(s).nodes]
    assert names == ["2 × H100 SXM", "2 × A100 80 GB", "1 × B200 SXM"]
    assert contest(s).rival.curve.concurrency[-1] == 48
    assert contest(s.changed(concurrency=49)).rival.name == "4 × H100 SXM"


@pytest.mark.parametrize("changes", [{"gpus": 1}, {"concurrency": 900}, {"memory_gib": 140}])
def test_a_machine_that_is_too_small_gets_no_ratio_and_buttons_that_work(changes):
    s = LLAMA.changed(memory_gbps=2000, **changes)
    assert "cannot hold" in view(s).headline and "× slower" not in view(s).headline
    actions = view(s).notices[0].actions
    assert actions
    for action in actions:
        assert "a token" in view(s.changed(**action.changes)).headline


def test_the_most_users_are_those_of_a_scan():
    field = contest(LLAMA.changed(memory_gbps=2000, memory_gib=400, tpot_target_ms=45))
    for each, most in zip(field.everyone, machines(field).most_users, strict=True):
        r = each.at(range(1, 2200))
        assert most == r.concurrency[r.fits & (r.tpot_ns <= 45e6)].max(), each.name
        assert each.curve.concurrency[-1] == r.concurrency[r.fits].max()


def test_the_bars_of_a_step_add_up_to_each_machines_time():
    (chart,) = parts(LLAMA, "step", Chart)
    bars_ms = sum(trace["x"] for trace in chart.traces if trace["type"] == "bar")
    assert bars_ms * 1e6 == pytest.approx(machines(contest(LLAMA)).tpot_ns)


def test_a_users_chip_is_a_node_if_it_gives_its_memory():
    chip = gpu.Chip(name="<i>y</i>", bf16_tflops=900, memory_gbps=3000)
    s = Scenario(custom_chip=chip, chips=("custom",))
    assert "needs memory_gb" in view(s).notices[0].text
    s = s.changed(custom_chip=chip.model_copy(update={"memory_gb": 96}), node_chip="custom")
    assert "1 × <i>y</i>" in view(s).headline and "extrapolated" in view(s).notices[-1].text
    for tab in ("tie", "users", "step"):
        assert "<i>" not in parts(s, tab, Chart)[0].to_json()
    assert s.changed(**s.without_custom_chip()) == Scenario(chips=())


@pytest.mark.parametrize("changes", [{"source": "table"}, {"preset": "bert-base-uncased"}])
def test_what_makes_no_tokens_is_refused_with_a_way_on(changes):
    (action,) = view_or_notice(SCREENS["serving"], s := Scenario(**changes)).actions
    assert "llama-3.1-8b" in view(s.changed(**action.changes)).headline


def test_the_workload_leads_here_with_its_batch_and_length():
    s = LLAMA.changed(phase="decode", batch=16, tokens=4096)
    onward = next(b for b in workload.view(s).panel("gpus").build() if isinstance(b, Notice))
    after = s.changed(**onward.actions[0].changes)
    assert (onward.actions[0].route, after.concurrency, after.prompt_tokens) == (
        "serving",
        16,
        4096,
    )


def test_a_link_and_a_review_pack_carry_it():
    s = LLAMA.changed(engine="sglang", memory_gib=512, concurrency=7, node_chip="h200_sxm")
    assert from_link(to_link(s, "serving")) == (s, [])
    pack = Pack(s, ("serving",), asked_on="serving")
    assert view(s).headline in pack.html() and len(pack.charts) == 3


def test_the_command_gives_the_librarys_figures(tmp_path):
    flags = "serving llama-3.1-70b --chip h200_sxm --gpus 4 --engine trtllm --memory-gbps 900"
    text = CliRunner().invoke(main, [*flags.split(), "--csv", str(tmp_path / "curves.csv")]).output
    s = LLAMA.changed(node_chip="h200_sxm", gpus=4, engine="trtllm", memory_gbps=900)
    assert text.startswith(view(s).headline) and parts(s, "users", Table)[0].title in text
    assert "\n4 × H200 SXM,32,1024,1024," in (tmp_path / "curves.csv").read_text("utf-8")
    content = json.loads(CliRunner().invoke(main, [*flags.split(), "--json"]).output)
    times_ns = {row["machine"]: row["tpot_ns"] for row in content["machines"]}
    assert times_ns[content["rival"]] == tpot_ns(serving.Node("h200_sxm", 4, "trtllm"))
    assert times_ns["Majestic"] == tpot_ns(serving.Server(900))
    tied = serving.Server(content["tie"]["split_k"]["memory_gbps"], allow_split=True)
    assert tpot_ns(tied) == pytest.approx(times_ns[content["rival"]], rel=0.01)
