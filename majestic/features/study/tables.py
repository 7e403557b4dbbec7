"""A study as the two tables in which it is edited. Whatever has a name is picked from a list."""

import csv
import io
from collections.abc import Callable
from typing import Any

import pandas as pd

from majestic.core.checks import InputError, refusal
from majestic.core.files import unguarded
from majestic.core.settings import Choice, Number
from majestic.features.study.entries import (
    CHANGES,
    EXAMPLE,
    JOB_KEYS,
    TYPE_OF,
    Cells,
    Entry,
    Study,
    changes_of,
    kind_of,
    shape_of,
    typed_shape,
)
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.study.multiples import Multiple
from majestic.workload import presets

ONE_GEMM = "One GEMM"
_JOB_COLUMNS = {
    SETTINGS[key].label: key
    for key in ("phase", "batch", "tokens", "weights", "activations", "kv", "logits", "b_on_chip")
}
_FILE_KEYS = ("name", "config", "gemms")


def _pickable_changes() -> dict[str, Cells]:
    """By label. A figure is listed once, with no value; a flag or a choice once for each value."""
    figures: dict[str, Cells] = {}
    choices: dict[str, Cells] = {}
    for key in CHANGES:
        setting = SETTINGS[key]
        if isinstance(setting, Number):
            figures[setting.title] = {key: None}
        else:
            values: Any = setting.options if isinstance(setting, Choice) else (True, False)
            choices |= {f"{setting.label}: {setting.display(x)}": {key: x} for x in values}
    return figures | choices


PICKABLE_CHANGES = _pickable_changes()


def _shown(s: Scenario) -> Study:
    return s.study or EXAMPLE


def _file_label(job: Entry) -> str:
    """Marked, since a file may have the same name as a preset."""
    return f"{job['name']} (file)"


def _workloads(s: Scenario) -> dict[str, Cells]:
    files = {
        _file_label(job): {key: job[key] for key in _FILE_KEYS if key in job}
        for job in _shown(s).jobs
        if "name" in job
    }
    return {ONE_GEMM: {}, **files, **{key: {"preset": key} for key in presets()}}


def job_choices(s: Scenario) -> dict[str, list[str]]:
    """The options of each column that is a drop-down list."""
    settings = {label: SETTINGS[key] for label, key in _JOB_COLUMNS.items()}
    choices = {label: ["", *x.options] for label, x in settings.items() if isinstance(x, Choice)}
    return choices | {"Workload": [*_workloads(s)]}


def jobs_table(s: Scenario) -> pd.DataFrame:
    jobs = _shown(s).jobs
    # Shown as 0.7, a share typed as "70%" would make a "30" beside it 43 times as large.
    in_percent = all(job["share"] < 1 for job in jobs)
    rows = []
    for job in jobs:
        share = f"{100 * job['share']:.12g}%" if in_percent else f"{job['share']:.12g}"
        row = {"Share": share, "Workload": job.get("preset", ONE_GEMM)}
        if "name" in job:
            row["Workload"] = _file_label(job)
        if "m" in job:
            row["M×K×N"] = shape_of(job)
        for label, key in _JOB_COLUMNS.items():
            if (value := job.get(key, job.get(TYPE_OF.get(key, key)))) is not None:
                row[label] = str(value)
        rows.append(row)
    # Only a GEMM that was added from another screen brings a share of B.
    rare = [] if any("b_on_chip" in job for job in jobs) else [SETTINGS["b_on_chip"].label]
    columns = ["Workload", "Share", *(x for x in _JOB_COLUMNS if x not in rare), "M×K×N"]
    return pd.DataFrame(rows, columns=columns)


def use_jobs(s: Scenario, content: bytes) -> Cells:
    """`content` is the edited table, as CSV. It is checked now, so a refusal keeps the edits."""
    workloads = _workloads(s)

    def job(row: dict[str, str]) -> Cells:
        picked, shape = row.pop("Workload", ONE_GEMM), row.pop("M×K×N", "")
        if picked not in workloads:
            raise refusal("Workload", "one from its list", picked)
        if shape and picked != ONE_GEMM:
            raise InputError(f"M×K×N is only for “{ONE_GEMM}”. Empty it, or pick that workload")
        if not (cells := workloads[picked] or typed_shape(shape)):
            raise refusal("M×K×N", "a shape such as 1x8192x28672", shape)
        kind, found = kind_of(cells), dict(cells)
        for label, text in row.items():
            key = _JOB_COLUMNS.get(label, "share")
            key = TYPE_OF.get(key, key) if kind == "m" else key
            if key not in JOB_KEYS[kind]:
                raise InputError(f"“{picked}” has no use for {label}. Leave it empty")
            found[key] = text
        return found

    return {"study": _shown(s).changed(jobs=_rows(content, "Job", job))}


def change_columns(count: int) -> list[tuple[str, str]]:
    """The headers of so many changes, each with that of its value."""
    return [("Change", "To"), *((f"Change {i}", f"To {i}") for i in range(2, count + 1))]


def _value_text(key: str, value: object) -> str:
    if isinstance(value, Multiple):
        return f"{value.factor:.4g}×"
    return SETTINGS[key].none if value is None else SETTINGS[key].to_text(value)


def _option_row(option: Entry) -> Cells:
    row, changes = {"Name": option["name"], "Cost": option["cost"]}, changes_of(option)
    columns = change_columns(len(changes))
    for (change, to), (key, value) in zip(columns, changes.items(), strict=True):
        is_figure = isinstance(SETTINGS[key], Number)
        pick = {key: None if is_figure else value}
        row[change] = next(label for label, x in PICKABLE_CHANGES.items() if x == pick)
        row[to] = _value_text(key, value) if is_figure else ""
    return row


def options_table(s: Scenario) -> pd.DataFrame:
    """With room for one change more than any option has."""
    options = _shown(s).options
    most = max((len(changes_of(option)) for option in options), default=1)
    changes = [header for pair in change_columns(most + 1) for header in pair]
    return pd.DataFrame(map(_option_row, options), columns=[*changes, "Name", "Cost"])


def use_options(s: Scenario, content: bytes) -> Cells:
    """`content` is the edited table, as CSV. It is checked now, so a refusal keeps the edits."""
    # The table rounds a multiple. One that was left as it stood keeps all of its digits.
    exact = {
        (key, _value_text(key, value)): value
        for option in _shown(s).options
        for key, value in option.items()
        if isinstance(value, Multiple)
    }

    def option(row: dict[str, str]) -> Cells:
        changes: Cells = {}
        for change, to in change_columns(len(CHANGES) + 1):
            picked, text = row.get(change, ""), row.get(to, "")
            if not (picked or text):
                continue
            if picked not in PICKABLE_CHANGES:
                raise refusal(change, "one from its list", picked)
            ((key, value),) = PICKABLE_CHANGES[picked].items()
            if key in changes:
                raise InputError(f"it changes {SETTINGS[key].label} twice")
            if value is None and not text:
                raise InputError(f"{picked} needs a value under {to}, such as 2x")
            if value is not None and text:
                raise InputError(f"“{picked}” takes no value. Leave {to} empty")
            changes[key] = exact.get((key, text), text) if value is None else value
        if not changes:
            raise InputError("pick a Change for it")
        return {"name": row.get("Name", ""), "cost": row.get("Cost")} | changes

    return {"study": _shown(s).changed(options=_rows(content, "Option", option))}


def _rows(content: bytes, what: str, read: Callable[[dict[str, str]], Cells]) -> list[Cells]:
    """`read` gets each row that is not empty, without its empty cells."""
    rows: list[Cells] = []
    for row in csv.DictReader(io.StringIO(content.decode())):
        if cells := {key: unguarded(text).strip() for key, text in row.items() if text.strip()}:
            try:
                rows.append(read(cells))
            except InputError as error:
                raise InputError(f"{what} {len(rows) + 1}: {error}") from None
    return rows
