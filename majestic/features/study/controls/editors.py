"""Editing a study, and adding to it from other screens."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import streamlit as st

from majestic.core.checks import InputError
from majestic.features.study import actions, answer, tables
from majestic.features.study.entries import CHANGES, Cells
from majestic.kit.catalogue import SCREENS
from majestic.kit.content import wording
from majestic.kit.scenario import Scenario
from majestic.kit.ui import entry, navigation, state, work
from majestic.kit.view import Screen
from majestic.server.hardware import HARDWARE


def prepare() -> None:
    """Time the study behind a progress bar; the screen then finds it cached."""
    s = state.scenario()
    if s.tab == "verdict" and s.study and not s.study.is_ready:
        # No key means the first tab, which will be the verdict once there is one.
        state.session().scenario = s.changed(tab="")
    setup, grown = answer.StudySetup.of(s), s.tab == "jobs"
    # The screen itself reports a refusal, with its remedies.
    with suppress(InputError):
        timing = partial(answer.prepare, setup, grown)
        work.result("study", "Timing the study", (setup, grown), timing)
        # A large study may have come quickly from the cache. Each stop of a slider would not.
        work.jobs()["study"].slow |= not setup.is_small


def _on_scenario(action: Callable[..., Cells]) -> Callable[..., Cells]:
    """The scenario is read when the button is pressed, not when it is drawn."""
    return lambda *arguments: action(state.scenario(), *arguments)


def _picked(choices: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    return {name: st.column_config.SelectboxColumn(options=x) for name, x in choices.items()}


def editors() -> None:
    s = state.scenario()
    st.markdown(
        "**Jobs.** A share is the job's part of today's time. An empty cell is the default."
    )
    entry.table(
        tables.jobs_table(s),
        "study_jobs",
        "Use these jobs",
        _on_scenario(tables.use_jobs),
        column_config=_picked(tables.job_choices(s)),
        placeholder="",
    )
    st.markdown("**Options.** Pick a change. Give a figure as 2x or +50% of today's, or in full.")
    changes = (change for change, _ in tables.change_columns(len(CHANGES) + 1))
    entry.table(
        tables.options_table(s),
        "study_options",
        "Use these options",
        _on_scenario(tables.use_options),
        placeholder="",
        column_config=_picked(dict.fromkeys(changes, ("", *tables.PICKABLE_CHANGES)))
        | {
            "Name": st.column_config.TextColumn(help="Optional: it is named after its changes"),
            "Cost": st.column_config.TextColumn(help="Optional, in one unit: area, watts or money"),
        },
    )
    entry.upload(
        "Add a workload's file as a job",
        "study_file",
        _on_scenario(actions.add_file),
        max_upload_size=entry.LARGE_UPLOAD_MB,
    )


def adder(screen: Screen) -> None:
    """For the sidebar of any other screen that times the server."""
    if screen.name == "study" or not screen.times_majestic:
        return
    popover = st.popover(
        "Add to the study", icon=":material/playlist_add:", key="study_adder", on_change="rerun"
    )
    if popover.open:
        with popover, st.container(width=420):
            _additions(state.scenario(), screen.subject or state.scenario().subject)


def _additions(s: Scenario, subject: str) -> None:
    def button(label: str, action: Callable[..., Cells], *arguments: object, **more: Any) -> None:
        def pressed() -> None:
            st.session_state["study_adder"] = False
            if state.attempt(lambda: action(state.scenario(), *arguments)):
                st.toast(f"Added. Your study has {state.scenario().study}.")

        st.button(label, on_click=pressed, **more)

    button(
        f"Add this {'GEMM' if subject == 'gemm' else 'workload'} as a job",
        actions.add_subject,
        subject,
    )
    what_ifs = wording.what_ifs(s) | ({"aius": wording.aius(s)} if s.aius else {})
    known = [name for name in what_ifs if name in CHANGES]
    figures = [name for name in known if name in (*HARDWARE, "memory_gbps")] or known
    names = st.multiselect("What-ifs", known, figures, what_ifs.__getitem__, wrap=True)
    button("Move them into an option", actions.move_into_option, names, disabled=not names)
    if s.study and not s.study.options:
        button("Add the usual options", actions.add_usual_options)
    st.caption(
        f"What-ifs that stay describe today's server. Your study has {s.study or 'nothing yet'}."
    )
    st.html(navigation.linker({})("Open the study", SCREENS["study"]))
