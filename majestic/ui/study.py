"""Editing a study, and adding to it from other screens."""

import csv
import io
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import PurePath

import pandas as pd
import streamlit as st

from majestic.ui import entry, navigation, state, work
from majestic._checks import InputError, refusal
from majestic._files import unguarded
from majestic.analysis import study as analysis
from majestic.scenario import study as studies
from majestic.scenario.study import CHANGES, EXAMPLE, Cells, Study, changes_of, changes_text
from majestic.screens import wording
from majestic.screens.catalogue import SCREENS, Screen
from majestic.server.hardware import HARDWARE
from majestic.workload import presets, read

_JOB_COLUMNS = ("share", "phase", "batch", "tokens")
_THIS_GEMM = "this gemm"


def _study() -> Study:
    return state.scenario().study or EXAMPLE


def prepare() -> None:
    """Time the study behind a progress bar; the screen then finds it cached."""
    s = state.scenario()
    asked = analysis.Question.of(s), s.tab == "jobs"
    # The screen itself reports a refusal, with its remedies.
    with suppress(InputError):
        work.result("study", "Timing the study", asked, partial(analysis.prepare, *asked))
        # Found in a cache it came quickly, but a slider's stops would not.
        work.jobs()["study"].slow |= not asked[0].is_small


def editors() -> None:
    st.markdown("**Jobs.** Each one's share is its part of today's time.")
    columns = ["workload", *_JOB_COLUMNS, "other"]
    entry.table(
        pd.DataFrame(map(_job_row, _study().jobs), columns=columns),
        "study_jobs",
        "Use these jobs",
        _jobs,
    )
    st.caption(
        "A workload is a shape such as 1x8192x28672, `this GEMM`, a file added below, or one of "
        f"{', '.join(presets())}. Under other: `weights=FP8, kv=FP8`, or for a shape `type_b=FP8`."
    )
    entry.upload(
        "Add a file as a job", "study_file", _file_job, max_upload_size=entry.LARGE_UPLOAD_MB
    )
    st.markdown("**Options.** A cost is optional, and in any one unit: area, watts or money.")
    rows = [
        (dict(option)["name"], changes_text(changes_of(option)), dict(option)["cost"])
        for option in _study().options
    ]
    entry.table(
        pd.DataFrame(rows, columns=["name", "changes", "cost"]),
        "study_options",
        "Use these options",
        _options,
    )
    st.caption(
        f"Write changes as `sram_mib=24, clock_ghz=1.2`, of {', '.join(f'`{n}`' for n in CHANGES)}."
    )


def _revised(**parts: list[Cells]) -> Cells:
    """Checked here, since an editor keeps its edits only if they are refused at once."""
    return {"study": studies.loaded(_study().raw() | parts)}


def _job_row(job: studies.Entry) -> Cells:
    cells = dict(job)
    workload = cells.get("name") or cells.get("preset") or "{m}×{k}×{n}".format(**cells)
    said = (*_JOB_COLUMNS, *studies.JOB_KEYS, "k", "n")
    other = changes_text({key: value for key, value in changes_of(job).items() if key not in said})
    return {key: cells.get(key) for key in _JOB_COLUMNS} | {"workload": workload, "other": other}


def _typed_rows(content: bytes, what: str, column: str) -> list[Cells]:
    """Less empty cells and rows, and with the settings that `column` spells out."""
    rows: list[Cells] = []
    for row in csv.DictReader(io.StringIO(content.decode())):
        if cells := {key: unguarded(text).strip() for key, text in row.items() if text.strip()}:
            try:
                rows.append(studies.typed_changes(cells.pop(column, "")) | cells)
            except InputError as error:
                raise InputError(f"{what} {len(rows) + 1}: {error}") from None
    return rows


def _jobs(content: bytes) -> Cells:
    known = {_THIS_GEMM: analysis.subject_as_job(state.scenario().changed(subject="gemm"))}
    for job in map(dict, _study().jobs):
        if "name" in job:
            known[job["name"].lower()] = {
                k: job[k] for k in ("name", "config", "gemms") if k in job
            }
    jobs = []
    for number, row in enumerate(_typed_rows(content, "Job", "other"), start=1):
        text = row.pop("workload", "")
        if not (workload := known.get(text.lower()) or studies.typed_workload(text)):
            raise refusal(f"Job {number}: workload", "a preset, a shape or an added file", text)
        jobs.append(workload | row)
    return _revised(jobs=jobs)


def _options(content: bytes) -> Cells:
    return _revised(options=_typed_rows(content, "Option", "changes"))


def _file_job(content: bytes, file_name: str) -> Cells:
    s = state.scenario()
    workload = read(content, batch=s.batch, tokens=s.tokens)
    return _with_job(studies.job_of(workload, PurePath(file_name).stem[:60]))


def _with_job(job: Cells) -> Cells:
    jobs = _study().raw()["jobs"]
    shares = [other["share"] for other in jobs]
    share = float(f"{sum(shares) / len(shares):.2g}") if any(shares) else 1
    return _revised(jobs=[*jobs, job | {"share": share}])


def _with_option(names: list[str]) -> Cells:
    """The what-ifs move into the option: left in force, they would be part of today's server."""
    s = state.scenario()
    options = [*_study().raw()["options"], {name: getattr(s, name) for name in names}]
    return _revised(options=options) | {name: s.usual(name) for name in names}


def adder(screen: Screen) -> None:
    """For the sidebar of any other screen that times the server."""
    if screen.name == "study" or not screen.times_majestic:
        return
    popover = st.popover(
        "Add to the study", icon=":material/playlist_add:", key="study_adder", on_change="rerun"
    )
    if not popover.open:
        return
    subject = screen.subject or state.scenario().subject

    def add(changes: Callable[[], Cells]) -> None:
        st.session_state["study_adder"] = False
        if state.attempt(changes):
            st.toast(f"Added. The study has {_study()}.")

    def job() -> Cells:
        return _with_job(analysis.subject_as_job(state.scenario().changed(subject=subject)))

    with popover, st.container(width=420):
        what = "GEMM" if subject == "gemm" else "workload"
        st.button(f"Add this {what} as a job", on_click=add, args=(job,))
        s = state.scenario()
        what_ifs = wording.what_ifs(s) | ({"aius": wording.aius(s)} if s.aius else {})
        known = [name for name in what_ifs if name in CHANGES]
        figures = [name for name in known if name in HARDWARE] or known
        names = st.multiselect("What-ifs", known, figures, what_ifs.__getitem__, wrap=True)
        option = partial(_with_option, names)
        st.button("Move them into an option", on_click=add, args=(option,), disabled=not names)
        st.caption(f"Those that stay describe today's server. The study has {_study()}.")
        st.html(navigation.link("Open the study", SCREENS["study"], navigation.query_text({})))
