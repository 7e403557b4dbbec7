"""A workload on one AIU, beside the times that the user's own file holds for one device."""

from collections.abc import Sequence

import pandas as pd

from majestic.core.units import counted, duration
from majestic.features.workload.charts import measured_chart
from majestic.kit.analysis.subject import Subject
from majestic.kit.content import wording
from majestic.kit.view import Block, Metric
from majestic.workload import Layers

HEADERS = ("Measured", "One AIU is")


def rows(subject: Subject) -> pd.DataFrame:
    """The rows that have a measured time, as one AIU runs them."""
    if "measured_ns" not in subject.frame:
        return subject.frame[:0]
    frame = subject.one_aiu.frame
    return frame[frame.measured_ns.notna()]


def _file(subject: Subject) -> Layers:
    assert isinstance(subject.work.source, Layers)
    return subject.work.source


def _label(subject: Subject) -> str:
    return f"measured, from your {_file(subject).origin}"


def _verdict(subject: Subject) -> str:
    timed = rows(subject)
    if not subject.now.runs:
        return "Majestic cannot run these"
    if subject.now.is_lower_bound:
        return "No ratio, with work uncounted"
    verdict = f"One AIU is {wording.ratio(timed.measured_ns.sum() / timed.total_ns.sum())}"
    if len(timed) < len(subject.frame):
        return f"{verdict} on the {len(timed):,} of {counted(len(subject.frame), 'row')} measured"
    return verdict


def metrics(subject: Subject) -> list[Metric]:
    if rows(subject).empty:
        return []
    total = duration(rows(subject).measured_ns.sum())
    return [Metric(_label(subject).capitalize(), total, _verdict(subject))]


def cells(subject: Subject, position: int) -> list[str]:
    """A row's measured time and its ratio to one AIU's, for the columns in `HEADERS`."""
    row = subject.one_aiu.frame.iloc[position]
    if pd.isna(row.measured_ns):
        return ["", ""]
    ratio = wording.ratio(row.measured_ns / row.total_ns) if row.fits else "✗ not runnable"
    return [duration(row.measured_ns), ratio]


def blocks(subject: Subject, footnote: Sequence[str]) -> list[Block]:
    timed = rows(subject)
    if timed.empty:
        return []
    device = _file(subject).device or "your own machine"
    title = f"{_verdict(subject)}: {duration(timed.total_ns.sum())} against "
    title += f"{duration(timed.measured_ns.sum())} on {device}"
    caveat = "Majestic is modelled, so a measured rival flatters it"
    return [
        measured_chart(title, timed, _label(subject).capitalize(), [*footnote, caveat]),
        f"Times on {device} are {_label(subject)}. They stay as they were recorded, whatever types "
        "you choose here.",
    ]
