"""The user's own timings: upload or paste them, see the fit, and apply it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import streamlit as st

from majestic.core.checks import InputError
from majestic.core.files import to_csv
from majestic.features.hardware.fitting import view
from majestic.kit.analysis.subject import Subject
from majestic.kit.scenario import Scenario
from majestic.kit.ui import blocks, entry, state, work
from majestic.kit.ui.text import as_text
from majestic.kit.view import Action, Notice
from majestic.server.fit.api import Fitted, fit_to, plan_with_timings
from majestic.server.fit.plan import first_plan
from majestic.server.setup import setup_of

_KEY = "server_fit"


class _Loaded(NamedTuple):
    """Timings and their fit. They stay in the session, and never go into a link."""

    file: entry.UploadedFile
    fitted: Fitted


def editor() -> None:
    """Above the tab's own chart. Once there is a fit, it and its evidence come first."""
    loaded: _Loaded | None = st.session_state.get(_KEY)
    with st.container():
        if loaded:
            _verdict(loaded.fitted)
            _evidence(loaded.fitted)
            _source(loaded.file)
    with st.container(horizontal=True, key="pair_fit"):
        with st.container():
            label = "Upload GEMM times that you measured: m, k, n and a time, such as time_us"
            entry.receive(label, "timings_file", _start)
            st.caption(
                "It may also give the tiling, split_k, the types, aius and count; the scenario "
                "supplies the rest. A link gets the fitted figures, and never the timings."
            )
            _first_plans(state.scenario())
        with st.container():
            example = "m,k,n,time_us\n2048,1024,4096,21.4"
            pasted = st.text_area("Or paste them", key="timings_pasted", placeholder=example)
            entry.submit("Fit the pasted timings", lambda: _paste(pasted))


def _first_plans(scenario: Scenario) -> None:
    def for_workload() -> pd.DataFrame:
        return first_plan(scenario, work=Subject.of(scenario, "workload").frame)

    with st.container(horizontal=True):
        _plan("Nothing measured yet? Download a plan", partial(first_plan, scenario))
        if scenario.subject == "workload":
            _plan("A plan with this workload's GEMMs", for_workload)


def _paste(text: str) -> dict[str, Any]:
    if not text.strip():
        raise InputError("Paste the timings first, with their header")
    _start(entry.UploadedFile(text.encode(errors="replace"), "the pasted timings"))
    return {}


def _start(file: entry.UploadedFile) -> None:
    """Fit on a thread. The scenario does not change until the user applies the result."""
    setup, state.session().problems = setup_of(state.scenario()), []

    def fit(progress: work.Progress) -> Fitted:
        return fit_to(setup, file.content, progress=lambda done: progress(done, 1))

    def keep(fitted: Fitted) -> dict[str, Any]:
        st.session_state[_KEY] = _Loaded(file, fitted)
        return {}

    work.start(_KEY, f"Fitting {file.name}", fit, keep)


def _verdict(fitted: Fitted) -> None:
    scenario, verdict = state.scenario(), view.verdict(fitted)
    if scenario.changed(fit=fitted.record) == scenario:
        action = view.remove_action(scenario)
    else:
        action = Action("Apply this fit", {"fit": fitted.record})
    blocks.draw([Notice(verdict.text, verdict.level, [action])], "fit_verdict")


def _source(file: entry.UploadedFile) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(as_text(f"From {file.name}."), width="content")
        st.button("Fit again with this scenario", on_click=_start, args=(file,), type="tertiary")
        st.button(
            "Forget the timings", on_click=st.session_state.pop, args=(_KEY, None), type="tertiary"
        )


def _evidence(fitted: Fitted) -> None:
    blocks.draw(view.evidence(fitted), "fitted", times_majestic=False)
    if next_step := view.next_step(fitted.fit):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"{next_step} Fill in their times, and upload the whole file.")
            _plan("Download them, with your timings", partial(plan_with_timings, fitted.fit))


def _plan(label: str, rows: Callable[[], pd.DataFrame]) -> None:
    st.download_button(label, lambda: to_csv(rows()), "timings.csv", "text/csv", on_click="ignore")
