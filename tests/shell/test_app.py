"""Every screen under AppTest. The browser suite covers what needs JavaScript."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from majestic.kit.catalogue import SCREENS
from majestic.kit.links.link import from_query
from majestic.kit.scenario import SETTINGS, Scenario
from tests.shell.driver import (
    basis,
    click,
    entered,
    headline,
    notices,
    opened,
    ran,
    sliders,
    upload,
    warnings,
)

VENDORS = {"v": "3", "m": "4096", "k": "4096", "n": "4096", "type_b": "FP8", "aius": "8"}
TABS = [(name, p.key) for name, screen in SCREENS.items() for p in screen.view(Scenario()).panels]


@pytest.mark.parametrize(("name", "tab"), TABS)
def test_every_tab_runs(name, tab):
    app = opened(name, **VENDORS, tab=tab)
    assert (
        headline(app).replace("`", "")
        == SCREENS[name].view(app.session_state["session"].scenario).headline
    )
    assert "Not applied" not in warnings(app)


@pytest.mark.parametrize("name", SCREENS)
def test_every_folded_control_and_popover_opens(name):
    app = ran(opened(name))
    closed = len(app.text_input) + len(sliders(app))
    for key in ("Share", "Review pack", *(f"fold_{e.label}" for e in app.expander)):
        app.session_state[key] = True
    assert len(ran(app).text_input) + len(sliders(app)) > closed
    assert app.code[0].value.endswith(f"/{SCREENS[name].route}?v=3")


def test_typing_a_value_changes_the_answer_and_the_link():
    app = entered(opened(), "k", " 1,280 ")
    assert "27.7 µs" in headline(app)
    assert app.query_params == {"v": "3", "k": "1280"}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("m", "0"),
        ("m", "-1"),
        ("k", "1.5"),
        ("n", "nan"),
        ("tile_m", "100"),
        ("aius", "13"),
        ("m", "2e9"),
    ],
)
def test_a_bad_entry_gets_a_notice_and_loses_nothing(field, value):
    app = entered(opened(**VENDORS), field, value)
    assert f"“{SETTINGS[field].label}” must be" in warnings(app) and value in warnings(app)
    assert app.query_params == VENDORS
    assert "46.6 µs" in headline(app)


def test_the_scenario_follows_across_screens_and_apply_fixes_it():
    app = ran(opened(**VENDORS).switch_page("pages/sram.py"))
    assert "26 MiB" in headline(app)
    assert "6.5 MiB" in headline(click(app, "128×128 tiles"))
    assert app.query_params["tile_k"] == "2048"


@pytest.mark.parametrize("label", ["LLM prefill", "LLM decode", "Attention heads"])
def test_an_example_fits(label):
    app = click(opened(**VENDORS), label)
    assert " takes " in headline(app) and not notices(app, "error")


def test_changed_what_ifs_are_named_in_view_and_reset():
    app = opened(sram_mib="16", overlap="true")
    assert "Overlap on; SRAM per HEX 16 MiB" in basis(app)
    assert click(app, "Reset").query_params == {"v": "3"}


def test_lifting_the_memorys_limit_is_a_what_if_that_reset_undoes():
    app = click(opened("workload", preset="deepseek-v3", memory_gib="100"), "Lift the memory")
    assert "What-ifs: Memory size unlimited" in basis(app)
    assert click(app, "Reset").query_params == {"v": "3", "preset": "deepseek-v3"}


def test_a_button_does_not_hide_the_refusal_of_a_value_that_its_click_entered():
    app = opened(**VENDORS, overlap="true")
    moves = {"k": {"value": "4O96", "at": 1}}
    app.session_state["page"] = {
        "report": {"session": app.session_state["session"].id, "moves": moves}
    }
    assert "4O96" in warnings(click(app, "Reset")) and app.query_params == VENDORS
    assert not warnings(click(app, "Apply"))


def test_reset_clears_a_screens_own_what_ifs():
    app = opened("serving", v="2", power_kw="5", chips="none")
    assert "5 kW" in basis(app) and "power_kw" not in click(app, "Reset").query_params


def test_a_bad_table_leaves_the_one_in_use():
    app = upload(opened("hardware", tab="rates"), "rates_file", "lab.csv", b"k;bf16\n64;1000\n")
    link = dict(app.query_params)
    assert "lab.csv" in basis(app) and "stand-in" not in basis(app)
    app.text_area(key="rates_pasted").set_value("k,bf16\n64,5\n64,6")
    assert "Row 3" in warnings(click(app, "Use the pasted"))
    assert app.query_params == link
    assert "18.8 µs" in headline(opened(**link | {"tab": ""}))
    assert "7.14 µs" in headline(opened())


def test_an_uploaded_workload_travels_in_the_link():
    app = upload(
        opened("workload"), "workload_file", "net.csv", b"Layer,M,N,K\n<b>x</b>,256,256,256"
    )
    assert headline(opened("workload", **app.query_params)) == headline(app)
    assert "net.csv, 1 row: the GEMMs take 1.21 µs" in headline(app)
    assert "rwkv" in warnings(upload(app, "workload_file", "c.json", b'{"model_type": "rwkv"}'))
    assert "net.csv" in headline(app)


def test_a_model_becomes_a_table_with_the_same_time():
    app = opened("workload", tab="edit")
    before = headline(app).partition(": ")[2]
    assert headline(click(app, "Use this table")).partition(": ")[2] == before
    assert app.query_params["source"] == "table"


def test_pinning_puts_the_baseline_in_the_link():
    app = click(opened("compare", tab="baseline", m="512"), "Pin")
    entered(app, "m", "64")
    scenario, _ = from_query({key: [text] for key, text in app.query_params.items()})
    assert (scenario.m, scenario.baseline.m) == (64, 512)


ODD_VALUES = st.sampled_from(
    [
        "",
        "0",
        "-1",
        "1",
        "1.5",
        "nan",
        "inf",
        "1e400",
        "999999999",
        "true",
        "FP8",
        "custom",
        "none",
        "٣",
        "9" * 400,
    ]
) | st.text(max_size=12)


@pytest.mark.slow
@pytest.mark.parametrize("name", SCREENS)
@settings(max_examples=15)
@given(
    st.dictionaries(
        st.sampled_from([*SETTINGS, "v", "omitted"]) | st.text("abc<*_", min_size=1),
        ODD_VALUES,
        max_size=8,
    )
)
def test_any_query_loads_and_each_rejected_value_is_named(name, query):
    app = opened(name, **query)
    shown = notices(app, "warning")
    assert app.subheader or notices(app, "error")
    taken = app.session_state["session"].scenario
    refusals = [text for text in shown if text.startswith("Not applied")]
    for key, text in query.items():
        named = any(re.search(rf"(?<!\w){re.escape(key)}(?!\w)", each) for each in refusals)
        try:
            given = SETTINGS[key].parse(key, text)
        except (KeyError, ValueError):
            assert named or (key == "v" and int(text) in (1, 2, 3))
            continue
        if key == "aius" and given == taken.aius_per_server:
            given = None
        if key == "over_fit" and taken.fit is None:
            given = None  # With no fit, there is nothing for a figure to lie over.
        assert getattr(taken, key) == given or named


def test_a_workload_too_large_for_a_link_is_offered_as_a_file():
    rows = "".join(f"layer {i * 7919 % 10007},{i},{3 * i},{i * i}\n" for i in range(1, 2500))
    app = upload(opened("workload"), "workload_file", "big.csv", f"name,m,k,n\n{rows}".encode())
    assert app.download_button(key="save_oversize") and app.query_params["omitted"].startswith(
        "gemms:"
    )
    assert "2,499 rows" in headline(entered(app, "aius", "4"))
    assert "Ask for the scenario file" in warnings(opened("workload", **app.query_params))


def test_a_published_limit_has_its_place_among_the_stops_and_unlimited_is_last():
    app = opened("hardware", aius="6")
    memory = sliders(app)["memory_gbps"]
    assert (memory["value"], memory["text"], memory["note"]) == (
        None,
        "2,133",
        "; 12.8 TB/s in all",
    )
    place = memory["stops"].index(None)
    assert memory["stops"][place - 1] < 2133 < memory["stops"][place + 1]
    lifted = sliders(entered(app, "memory_gbps", memory["stops"][-1]))["memory_gbps"]
    assert lifted["value"] == lifted["text"] == app.query_params["memory_gbps"] == "unlimited"
    assert lifted["stops"] == memory["stops"] and not lifted["note"]
