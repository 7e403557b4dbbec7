"""The Study screen's two tabs: the options under each assumption, and on each job."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from majestic.core.units import duration, percent, sig
from majestic.features.study import answer, charts
from majestic.features.study.entries import Cells
from majestic.features.study.names import changes_in_words
from majestic.features.study.result import StudyResult, speedup_range
from majestic.kit.view import Action, Block, Notice, Table
from majestic.server.assumptions import AS_SET, Assumption
from majestic.study.ranking import named, times

_TITLE_LENGTH = 150
"""The most that a slide holds."""


def by_assumption(result: StudyResult) -> list[Block]:
    timed, ranking = result.timed, result.ranking
    job = int(timed.shares.argmax())  # A click opens the largest.
    if not ranking.speedups:
        return [options_table(result)]
    title = f"{ranking.lead}. {ranking.unless}"
    if not ranking.upsets:
        title = f"{ranking.lead}, and no one assumption changes that"
    elif len(title) > _TITLE_LENGTH:
        title = f"{ranking.lead} as set, but not under {len(ranking.upsets)} other assumptions"
    cells = charts.cell_chart(
        "study-assumptions",
        title,
        pd.DataFrame(
            timed.speedups.T,
            index=[each.label for each in timed.assumptions],
            columns=list(timed.options),
        ),
        [[_tip(result, job, ns) for ns in row] for row in timed.option_ns[:, :, job].T],
        lambda row, option: _opening(result, job, timed.assumptions[row], result.changes[option]),
        data=result.data,
        footnote=result.footnote,
        subtitle="Speedup of the mix's GEMMs under each assumption; ★ marks the best",
    )
    return [charts.gain_chart(timed, ranking, result.data, result.footnote), cells]


def by_job(result: StudyResult) -> list[Block]:
    timed, ranking = result.timed, result.ranking
    times_ns = timed.option_ns[:, 0].T
    speedups = pd.DataFrame(timed.today_ns[0][:, None] / times_ns, result.mix, [*timed.options])
    title = f"{ranking.lead}, as set"
    if ranking.winners:
        own = speedups[ranking.winners[0]].to_numpy()
        job = int((timed.shares * (1 - 1 / own)).argmax())
        gain = f"{times(own[job])}{ranking.scope}"
        title = f"As set, {named(ranking.winners[:1])} saves most on {result.names[job]}: {gain}"
    cells = charts.cell_chart(
        "study-jobs",
        title,
        speedups,
        [[_tip(result, job, ns) for ns in row] for job, row in enumerate(times_ns)],
        lambda job, option: _opening(result, job, AS_SET, result.changes[option]),
        data=lambda: speedups.melt(
            var_name="option", value_name="speedup", ignore_index=False
        ).reset_index(names="job"),
        footnote=result.footnote,
        subtitle="Speedup of each job's GEMMs; ★ marks the best",
    )
    growths = answer.growth(result.setup)
    curves = [charts.growth_chart(x, ranking.scope, result.footnote) for x in growths]
    pairs = [*zip(curves[::2], curves[1::2], strict=False)]
    tables: list[Block] = [_jobs_table(result), *remarks(result), options_table(result)]
    return [cells, *tables, *pairs, *curves[2 * len(pairs) :]]


def options_table(result: StudyResult) -> Table:
    speedup = f"Speedup{result.ranking.scope}"
    headers, rows = ["Option", "Changes", speedup, "Over the assumptions", "Best under"], []
    records = result.as_set.to_dict("records")
    for row, changes, own in zip(records, result.changes, result.timed.speedups, strict=True):
        wins = sum(row["option"] in leaders for leaders in result.ranking.leaders.values())
        figures = [times(row["speedup"]), speedup_range(own) if row["runs"] else ""]
        costs = [row[name] for name in ("cost", "gain_per_cost") if name in row]
        rows.append(
            [row["option"], changes_in_words(changes), *figures, f"{wins} of {len(own)}"]
            + ["" if np.isnan(x) else sig(x) for x in costs]
        )
    if "cost" in result.rows:
        headers += ["Cost", "Gain per cost"]
    return Table("study", "The options", headers, rows, result.data)


def remarks(result: StudyResult) -> Iterator[Notice]:
    """What the readers of the jobs' files noted."""
    setup = result.setup
    for entry, name, subject in zip(setup.study.jobs, result.names, setup.subjects, strict=True):
        if "preset" not in entry and subject.work.remarks:
            yield Notice(f"{name}: {'. '.join(subject.work.remarks)}.")


def _jobs_table(result: StudyResult) -> Table:
    rows, buttons = [], []
    for job, name in enumerate(result.names):
        today = _time(result, job, result.timed.today_ns[0, job])
        rows.append([name, percent(result.timed.shares[job]), today])
        changes = _opening(result, job, AS_SET, {})
        buttons.append(Action("Open", changes, charts.screen_of(changes), visit=True))
    return Table("study-mix", "The jobs", ["Job", "Share", "Time today"], rows, actions=buttons)


def _opening(result: StudyResult, job: int, assumption: Assumption, change: Cells) -> Cells:
    """The changes that open a cell: this job, under this assumption and option."""
    return result.setup.cell(result.setup.study.jobs[job], assumption, change)


def _time(result: StudyResult, job: int, total_ns: float) -> str:
    return f"{'at least ' if result.setup.jobs[job].uncounted else ''}{duration(total_ns)}"


def _tip(result: StudyResult, job: int, total_ns: float) -> str:
    takes = "cannot run" if np.isnan(total_ns) else f"takes {_time(result, job, total_ns)}"
    return f"Click to open {result.names[job]}, which {takes}"
