"""A drag shows what letting go will, and letting go leaves nothing stale."""

import gzip
import json
import re

import pytest

from majestic import RateTable
from majestic.kit.catalogue import SCREENS, blocks_of, view_or_notice
from majestic.kit.content import html
from majestic.kit.scenario import SETTINGS
from majestic.kit.ui import frames, state
from tests.shell.driver import entered_together, opened, ran, sliders


def framed(screen, name, values, scenario=state.FIRST, budget_s=60):
    made = frames.batch(screen, frames.written(scenario), name, values, budget_s)
    return json.loads(gzip.decompress(made))["frames"]


@pytest.mark.parametrize("name", ["single", "roofline", "batch", "sram", "tiling", "compare"])
def test_a_frame_says_what_the_release_will(name):
    screen, stops = SCREENS[name], [2048, 1, 300, 65536]
    for m, frame in zip(stops, framed(name, "m", stops), strict=True):
        scenario = state.FIRST.changed(m=m)
        view = view_or_notice(screen, scenario)
        assert frame["headline"] == view.headline
        assert frame["parts"]["metrics"] == html.metrics_html(view.metrics)
        specs = frames.chart_specs(blocks_of(screen, scenario, view.panels[0]))
        assert frame["charts"].keys() == specs.keys()
        for key, spec in specs.items():
            page, still = json.loads(spec), frame["charts"][key]
            page["layout"]["meta"].pop("phone", None)  # On a phone the sidebar hides the chart.
            assert still["layout"] == page["layout"]
            for ours, theirs in zip(still["data"], page["data"], strict=True):
                assert ours.items() <= theirs.items() and {"x", "y"} <= ours.keys()


def test_a_stop_past_the_work_limit_is_refused_as_the_release_would_be(monkeypatch):
    monkeypatch.setattr(frames, "MAX_TILINGS", 10)
    (frame,) = framed("single", "m", [12_345])
    assert "limit of 10 tilings" in frame["headline"] and not frame["charts"]


def test_a_request_gets_one_frame_however_small_its_budget():
    assert len(framed("single", "m", [5, 6, 7], budget_s=-1)) == 1


def test_a_frame_is_made_once_wherever_the_thumb_began(monkeypatch):
    first = framed("single", "m", [777])
    monkeypatch.delattr(frames, "frame")
    assert framed("single", "m", [777], state.FIRST.changed(m=9)) == first


def test_users_whose_tables_share_a_name_get_their_own_frames():
    for rate in (1000, 2000):
        scenario = state.FIRST.changed(rates=RateTable("lab", bf16=[(64, rate)]))
        (frame,) = framed("single", "m", [64], scenario)
        assert frame["headline"] == SCREENS["single"].view(scenario.changed(m=64)).headline


def shown(proto):
    """Less the order to take a value, which a control is sent only once."""
    return re.sub(r"^(set_value|value|raw_values?): .*\n", "", str(proto), flags=re.M)


def other_controls(app):
    """The sidebar less its sliders."""
    parts = (part for part in app.sidebar if not hasattr(part, "children"))
    return [shown(part.proto) for part in parts if "-sliders_" not in getattr(part.proto, "id", "")]


@pytest.mark.parametrize("name", SCREENS)
def test_a_slider_that_leaves_the_sidebar_undrawn_changes_nothing_else_in_it(name):
    """If this fails, a control rests on a slider's setting and must say so, as `aius` does."""
    app = opened(name)
    folds = [f"fold_{fold.label}" for fold in app.sidebar.expander]

    def unfold():
        for fold in folds:
            app.session_state[fold] = True

    unfold()
    before, others = sliders(ran(app).sidebar), other_controls(app)
    moves = {
        key: next(x for x in slider["stops"][1:] + slider["stops"] if x != slider["value"])
        for key, slider in before.items()
        if key not in app.session_state["sidebar"].shaping
    }
    unfold()
    after = sliders(entered_together(app, moves).sidebar)
    assert moves and after.keys() == before.keys() <= SETTINGS.keys()
    assert other_controls(app) == others
    for key, slider in after.items():
        stood = {slider["value"], before[key]["value"]}
        assert set(slider["stops"]) - stood == set(before[key]["stops"]) - stood
        assert key in moves or slider["value"] == before[key]["value"]
