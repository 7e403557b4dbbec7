"""What a review pack holds."""

from dataclasses import replace

import pytest

from majestic.features.compare.baseline import pinned
from majestic.kit.catalogue import SCREENS
from majestic.kit.links.link import to_link
from majestic.kit.scenario import Scenario
from majestic.kit.workload_settings import workload_changes
from majestic.shell.report import Pack
from majestic.workload import Gemm, Layers
from tests.shell.test_report import text_of

STUDY = {
    "jobs": [{"m": 32, "k": 4096, "n": 14336, "count": 3}, {"preset": "gpt2", "phase": "decode"}],
    "options": [{"name": "=1+1 <b>", "bandwidth_gbps": 512, "cost": 2}],
}


def in_view(name, scenario, **more):
    return Pack(scenario, (name,), asked_on=name, one_tab=True, **more)


def names(pack):
    return [chart.name for chart in pack.charts]


def test_a_pack_opens_with_the_study_and_holds_its_charts_and_its_link():
    s = Scenario(study=STUDY, bandwidth_scope="hex")
    pack = Pack(s, ("single", "study"), asked_on="study")
    page = pack.html()
    opening = text_of(page).partition("Other verdicts")[0]
    assert SCREENS["study"].view(s).headline in opening and "one link per HEX" in opening
    assert "Subject: 50% 3 of 32×4096×14336" in opening and "256×256×256" not in opening
    assert "=1+1 <b>" not in page and to_link(s, "study") in text_of(page)
    for name in ("gain", "assumptions", "jobs", "growth-bandwidth_gbps"):
        assert f'<figure data-name="study-{name}"' in page
    assert "Subject: 50%" not in text_of(replace(pack, asked_on="single").html())


@pytest.mark.parametrize(
    ("name", "tab", "charts"),
    [
        ("link", "mind", ["mind-link"]),
        ("array", "convolution", ["convolution-mapping", "convolution-energy"]),
    ],
)
def test_the_answer_in_view_is_that_of_the_open_tab(name, tab, charts):
    s = Scenario(tab=tab)
    pack = in_view(name, s)
    text = text_of(pack.html())
    assert names(pack) == charts and names(replace(pack, one_tab=False))[0] == charts[0]
    assert text.count(SCREENS[name].view(s).headline) == 1 and f"tab={tab}" in text
    assert len(text.split()) < 500 and "Every figure" not in text


def test_an_empty_tab_gives_way_to_the_first():
    empty, first = (in_view("compare", Scenario(tab=x)) for x in ("baseline", ""))
    assert names(empty) == names(first) != []


def test_a_notice_is_kept_though_its_button_opens_a_tab():
    s = Scenario()
    assert SCREENS["link"].view(s).notices[0].text in text_of(in_view("link", s).html())


def test_a_tab_of_tables_alone_still_names_its_subject():
    (section,) = in_view("roofline", Scenario(m=77, tab="chips")).sections
    assert "77×256×256" in section.subject


def test_added_screens_bring_the_baseline_and_the_figures_that_they_rest_on():
    s = Scenario(**pinned(Scenario()), clock_ghz=2, preset="gpt2", chips=("b200_sxm",))
    assert "baseline" not in names(in_view("sram", s))
    assert names(in_view("compare", s.changed(tab="baseline"))) == ["baseline"]
    pack = replace(in_view("sram", s), screens=("sram", "workload"))
    assert "baseline" in names(pack) and "fit-map" not in names(pack)
    assert [x.name for x in pack.assumptions] == [
        "hardware",
        "assumptions",
        "figures-b200_sxm",
    ]


def test_a_file_that_is_put_aside_leaves_no_trace():
    loaded = Scenario().changed(**workload_changes(Layers([Gemm("secret", 64, 64, 64)])))
    aside, clean = loaded.changed(source="preset", preset="gpt2"), Scenario(preset="gpt2")
    assert aside.gemms and "secret" in in_view("workload", loaded).html()
    assert Pack(aside, ("workload",)).html() == Pack(clean, ("workload",)).html()


def test_a_brief_pack_on_a_model_does_not_list_the_gemm_of_another_screen():
    s = Scenario(m=2048, auto_tiling=True, node_chip="b300_sxm")
    assert in_view("serving", s).changed == "Rival: B300 SXM. The rest are the defaults."
    assert "M: 2048" in in_view("single", s).changed


def test_a_tables_pack_does_not_list_the_model_that_came_before_it():
    model = Scenario(subject="workload", preset="llama-3.1-70b", phase="decode", batch=32)
    table = model.changed(**workload_changes(Layers([Gemm("a", 64, 64, 64)])))
    assert "llama-3.1-70b; Phase: decode; Batch: 32" in in_view("workload", model).changed
    assert [key for _, key, _ in in_view("workload", table).inputs.rows] == [
        "source",
        "gemms",
        "subject",
    ]


def test_a_pack_is_made_where_the_users_chip_is_chosen_and_not_defined():
    pack = Pack(Scenario(chips=("custom", "h100_sxm")), ("workload",), asked_on="workload")
    assert "no chip of your own is defined" in text_of(pack.html())
