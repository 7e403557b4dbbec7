"""The caveats of the work in view, put on every answer, chart and download that speaks of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from majestic.core.lazy import Later
from majestic.kit.analysis.subject import workload_of
from majestic.kit.charts.chart import Chart
from majestic.kit.charts.marks import shortened
from majestic.kit.scenario import Scenario
from majestic.kit.view import Block, Notice, Panel, Screen, Table, View
from majestic.workload.caveats import LOWER_BOUND, Caveat

_FOOTNOTE_LENGTH = 110


class NamedCaveat(NamedTuple):
    work_name: str
    """Empty where the screen speaks of one work only."""
    caveat: Caveat

    def __str__(self) -> str:
        return f"{self.work_name}. {self.caveat}" if self.work_name else str(self.caveat)


def of_screen(screen: Screen, scenario: Scenario) -> list[NamedCaveat]:
    if screen.works:
        works = screen.works(scenario)
    elif (screen.subject or scenario.subject) == "workload" and screen.times_majestic:
        works = {"": workload_of(scenario)}
    else:
        works = {}
    return [NamedCaveat(name, caveat) for name, work in works.items() for caveat in work.caveats]


def attached(view: View, caveats: Sequence[NamedCaveat]) -> View:
    if not caveats:
        return view

    def notices() -> list[Notice]:
        return [*(Notice(f"{caveat}.", "warning") for caveat in caveats), *view.notices]

    def blocks(panel: Panel) -> list[Block]:
        return [_marked(block, caveats) for block in panel.build()]

    panels = [replace(panel, build=partial(blocks, panel)) for panel in view.panels]
    return replace(view, notices=Later(notices), panels=panels)


def labelled(frame: pd.DataFrame, caveats: Sequence[NamedCaveat]) -> pd.DataFrame:
    return frame.assign(caveats=". ".join(map(str, caveats))) if caveats else frame


def _marked(block: Block, caveats: Sequence[NamedCaveat]) -> Block:
    if isinstance(block, tuple):
        return _marked_chart(block[0], caveats), _marked_chart(block[1], caveats)
    if isinstance(block, Chart):
        return _marked_chart(block, caveats)
    if isinstance(block, Table):
        return replace(block, data=_with_column(block.data or block.frame, caveats))
    return block


def _marked_chart(chart: Chart, caveats: Sequence[NamedCaveat]) -> Chart:
    """They follow the scenario, ahead of the notes that a slide may have to cut."""
    notes = []
    if any(each.caveat.kind == LOWER_BOUND for each in caveats):
        notes.append("A lower bound, since some work is uncounted")
    if others := [str(each.caveat) for each in caveats if each.caveat.kind != LOWER_BOUND]:
        notes.append(shortened(". ".join(others), _FOOTNOTE_LENGTH))
    footnote = [*chart.footnote[:1], *notes, *chart.footnote[1:]]
    return replace(chart, footnote=footnote, data=_with_column(chart.data, caveats))


def _with_column(
    data: Callable[[], pd.DataFrame], caveats: Sequence[NamedCaveat]
) -> Callable[[], pd.DataFrame]:
    return lambda: labelled(data(), caveats)
