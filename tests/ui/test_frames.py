"""Work ahead of a slider: what it sends, and that it gives way."""

import copy
import json
import threading
import time

import pytest
from streamlit.runtime.state import SafeSessionState, SessionState

from majestic.ui import blocks, frames, state, turns
from majestic.screens import html
from majestic.screens.catalogue import SCREENS, blocks_of, view_or_notice


def rebuilt(first, changes):
    root = {"frame": copy.deepcopy(first)}
    for path, value in changes:
        *steps, last = ["frame", *path]
        part = root
        for step in steps:
            part = part[step]
        part[last] = value
    return root["frame"]


def framed(monkeypatch, screen, name, values, scenario=state.FIRST):
    monkeypatch.setattr(state, "scenario", lambda: scenario)
    found = {}
    while missing := [value for value in values if value not in found]:
        *earlier, last = frames.batches(screen, name, missing)
        assert last["is_last"] and not any(batch["is_last"] for batch in earlier)
        for batch in (*earlier, last):
            found |= {value: rebuilt(batch["first"], changes) for value, changes in batch["stops"]}
    return found


@pytest.mark.parametrize("name", ["single", "roofline", "batch", "sram", "tiling", "compare"])
def test_a_frame_says_what_the_release_will(monkeypatch, name):
    screen = SCREENS[name]
    for m, frame in framed(monkeypatch, screen, "m", [2048, 1, 300, 65536]).items():
        scenario = state.FIRST.changed(m=m)
        view = view_or_notice(screen, scenario)
        assert frame["headline"] == view.headline
        assert frame["parts"]["metrics"] == html.metrics_html(view.metrics)
        specs = blocks.chart_specs(blocks_of(screen, scenario, view.panels[0]))
        assert frame["charts"].keys() == specs.keys()
        for key, spec in specs.items():
            page, still = json.loads(spec), frame["charts"][key]
            assert still["layout"] == page["layout"]
            for ours, theirs in zip(still["data"], page["data"], strict=True):
                assert ours.items() <= theirs.items() and {"x", "y"} <= ours.keys()


def test_a_stop_past_the_work_limit_is_refused_as_the_release_would_be(monkeypatch):
    monkeypatch.setattr(frames, "MAX_TILINGS", 10)
    (frame,) = framed(monkeypatch, SCREENS["single"], "m", [12_345]).values()
    assert "limit of 10 tilings" in frame["headline"] and not frame["charts"]


def test_spare_work_does_not_start_while_a_run_is_on():
    with turns.run():
        assert turns.spare(lambda pause: "done", time.monotonic() + 0.05) is None
    assert turns.spare(lambda pause: "done", time.monotonic() + 60) == "done"


def test_spare_work_that_has_begun_lets_a_run_pass():
    order, running = [], threading.Event()

    def run():
        with turns.run():
            running.set()
            time.sleep(0.05)
            order.append("run")

    def work(pause):
        threading.Thread(target=run).start()
        running.wait()
        pause()
        order.append("work")

    turns.spare(work, time.monotonic() + 60)
    assert order == ["run", "work"]


def test_a_run_waits_for_one_of_its_own_session_to_be_done_with_the_state():
    turns.lock_state_by_session()
    ours, order = SessionState(), []

    def write(name, session):
        SafeSessionState(session, lambda: None)["key"] = 1
        order.append(name)

    overtaking = threading.Thread(target=write, args=("overtaking", ours))
    other = threading.Thread(target=write, args=("other user", SessionState()))
    with SafeSessionState(ours, lambda: None).query_params():
        overtaking.start()
        other.start()
        other.join(60)
        overtaking.join(0.1)
        order.append("overtaken")
    overtaking.join()
    assert order == ["other user", "overtaken", "overtaking"]
