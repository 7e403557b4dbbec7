"""A workload beside the times that the user's own file holds for it."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from majestic.core.units import counted, duration
from majestic.features.workload.charts import measured_chart
from majestic.kit.analysis.workload import Bill
from majestic.kit.content import wording
from majestic.kit.view import Block, Metric
from majestic.workload import Layers

HEADERS = ("Measured", "Majestic is")


def rows(bill: Bill) -> pd.DataFrame:
    """The workload's rows that have a measured time."""
    frame = bill.frame
    return frame[frame.measured_ns.notna()] if "measured_ns" in frame else frame[:0]


def label(bill: Bill) -> str:
    assert isinstance(bill.source, Layers)
    return f"measured, from your {bill.source.origin}"


def _verdict(bill: Bill) -> str:
    timed = rows(bill)
    if not timed.fits.all():
        return "Majestic cannot run these"
    if bill.uncounted:
        return "No ratio, with work uncounted"
    verdict = f"Majestic is {wording.ratio(timed.measured_ns.sum() / timed.total_ns.sum())}"
    if len(timed) < len(bill.frame):
        return f"{verdict} on the {len(timed):,} of {counted(len(bill.frame), 'row')} measured"
    return verdict


def metrics(bill: Bill) -> list[Metric]:
    if rows(bill).empty:
        return []
    total = duration(rows(bill).measured_ns.sum())
    return [Metric(label(bill).capitalize(), total, _verdict(bill))]


def cells(row: Any) -> list[str]:
    """A row's measured time and its ratio to ours, for the columns in `HEADERS`."""
    if pd.isna(row.measured_ns):
        return ["", ""]
    ratio = wording.ratio(row.measured_ns / row.total_ns) if row.fits else "✗ not runnable"
    return [duration(row.measured_ns), ratio]


def blocks(bill: Bill, footnote: Sequence[str]) -> list[Block]:
    timed = rows(bill)
    if timed.empty:
        return []
    assert isinstance(bill.source, Layers)
    device = bill.source.device or "your own machine"
    title = f"{_verdict(bill)}: {duration(timed.total_ns.sum())} against "
    title += f"{duration(timed.measured_ns.sum())} on {device}"
    caveat = "Majestic is modelled, so a measured rival flatters it"
    return [
        measured_chart(title, timed, label(bill).capitalize(), [*footnote, caveat]),
        f"Times on {device} are {label(bill)}. They stay as they were recorded, whatever types "
        "you choose here.",
    ]
