"""What the Study screen says."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from majestic.core.checks import InputError
from majestic.core.lazy import cached_property
from majestic.core.units import counted, duration, percent, sig
from majestic.features.study import actions, charts
from majestic.features.study import answer as analysis
from majestic.features.study.answer import Question
from majestic.features.study.entries import EXAMPLE, Cells, Study, changes_as_keys, changes_of
from majestic.features.study.names import changes_in_words
from majestic.kit.charts.marks import shortened
from majestic.kit.content import wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, Table, View
from majestic.server.assumptions import AS_SET, Assumption, figure_of
from majestic.study.multiples import SCALABLE
from majestic.study.ranking import TIE, Ranking, named, times
from majestic.workload.work import Work

_METHOD = (
    "Speedup = 1 / Σ share × (time with the option / time today). A share is the job's part of "
    "today's time under whichever assumption. Every GEMM gets its best tiling each time.",
    "Each assumption changes one thing that the vendor leaves open, for today's server and the "
    "option's alike. Two together may change the winner where neither does alone. Those that a "
    "fit has settled are left out.",
    f"Speedups within {percent(TIE - 1)} tie. Gain per cost is (speedup − 1) / cost, in your unit.",
)
_TITLE_LENGTH, _MIX_LENGTH = 150, 170
"""The most that a slide holds."""
_WORK = ("phase", "batch", "tokens", "logits")
_JOBS_TAB = Panel("jobs", "Jobs and options", list)


def prepare(s: Scenario) -> None:
    analysis.prepare(Question.of(s), grown=True)


def works(s: Scenario) -> dict[str, Work]:
    return {job.name: job.work(job.keywords) for job in Question.of(s).jobs if job.share}


def view(s: Scenario) -> View:
    if s.study and not s.study.is_ready:
        return _unfinished(s, s.study)
    answer = Answer(s)
    panels = [
        Panel("verdict", "Verdict", answer.by_assumption),
        replace(_JOBS_TAB, build=answer.by_job),
    ]
    notices = [*answer.caveats(), *answer.next_step()]
    return View(answer.ranking.headline, [*answer.metrics()], panels, _METHOD, notices)


def _unfinished(s: Scenario, study: Study) -> View:
    lacks, offers = [], []
    if not any(job["share"] for job in study.jobs):
        lacks.append("a job with a share")
        what = "GEMM" if s.subject == "gemm" else "workload"
        with suppress(InputError):  # The scenario has no workload, or the study no room.
            offers.append(Action(f"Add your {what}", actions.add_subject(s, s.subject)))
    if not study.options:
        lacks.append("an option")
        offers.append(Action("Add the usual options", actions.add_usual_options(s)))
    if study == Study():
        offers.append(Action("Open the worked example", {"study": None}))
    notice = Notice("Pick below, or press “Add to the study” on another screen.", actions=offers)
    panel = replace(_JOBS_TAB, printed=False)
    return View(f"Your study needs {' and '.join(lacks)}.", [], [panel], _METHOD, [notice])


class Answer:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.question = Question.of(scenario)
        self.grid = analysis.grid(self.question)
        self.rows = self.grid.frame()
        self.as_set = self.rows[self.rows.reading == AS_SET.label]
        self.ranking = Ranking.of(self.rows)
        self.names = [job.name for job in self.question.jobs]
        self.changes = [*self.question.options.values()]

    @cached_property
    def mix(self) -> list[str]:
        return [
            f"{percent(x)} {name}" for x, name in zip(self.grid.shares, self.names, strict=True)
        ]

    @cached_property
    def footnote(self) -> list[str]:
        server, mix = self.question.server, " + ".join(self.mix)
        if len(mix) > _MIX_LENGTH:
            largest = self.mix[self.grid.shares.argmax()]
            mix = f"A mix of {counted(len(self.mix), 'job')}, led by {largest}"
        scenario, basis, *rest = wording.footnote(server, mix)
        basis += "; GEMM time only, at best tilings"
        return [scenario, basis, *rest]

    def data(self) -> pd.DataFrame:
        """The rows, with what they are about."""
        server = self.question.server
        scope = server.bandwidth_scope
        scopes = {r.label: r.changes.get("bandwidth_scope", scope) for r in self.grid.assumptions}
        changes = (changes_as_keys(changes_of(option)) for option in self.question.study.options)
        return self.rows.assign(
            changes=self.rows.option.map(dict(zip(self.grid.options, changes, strict=True))),
            jobs=" + ".join(self.mix),
            today="; ".join([wording.aius(server), *wording.what_ifs(server).values()]),
            bandwidth_scope=self.rows.reading.map(scopes),
        )

    @cached_property
    def worst_upset(self) -> Assumption | None:
        """Of the assumptions that change the winner, the one that does so most."""
        labels = [*self.ranking.upsets][:1] if self.ranking.speedups else []
        return next((x for x in self.grid.assumptions if x.label in labels), None)

    def metrics(self) -> Iterator[Metric]:
        ranking, options, speedups = self.ranking, self.grid.options, self.grid.speedups
        if not ranking.speedups:
            return
        best, speedup = next(iter(ranking.speedups.items()))
        note = shortened(best, 40) + (ranking.scope and f",{ranking.scope}")
        yield Metric("Best speedup", times(speedup), note)
        yield Metric("Its range", _range(speedups[options.index(best)]), "over the assumptions")
        # An option that fails to run under some assumption is sure of nothing.
        least = np.nan_to_num(speedups).min(axis=1)
        if least.max() > TIE:
            note = f"{shortened(options[least.argmax()], 40)}, at its worst"
            yield Metric("Surest speedup", times(least.max()), note)
        else:
            yield Metric("Surest speedup", "none", "no option always gains")
        if not (upset := self.worst_upset):
            yield Metric("Find out first", "nothing", "no one assumption changes this")
        else:
            leaders = ranking.upsets[upset.label]
            outcome = f"{shortened(leaders[0], 40)} wins" if leaders else "none gains"
            yield Metric("Find out first", upset.label, f"with it, {outcome}")
        if "cost" in self.rows and (priced := self.as_set[self.as_set.gain_per_cost > 0]).size:
            row = priced.nlargest(1, "gain_per_cost").iloc[0]
            note = f"{shortened(row.option, 40)}, of {self.as_set.cost.count()} with a cost"
            yield Metric("Best gain per cost", sig(row.gain_per_cost), note)

    def next_step(self) -> Iterator[Notice]:
        is_editing = self.scenario.tab == _JOBS_TAB.key
        if self.question.study == EXAMPLE:
            edit = Action("Make it yours", {"tab": _JOBS_TAB.key})
            afresh = Action("Start afresh", {"study": Study()})
            offer = afresh if is_editing else edit
            yield Notice("This is a worked example.", actions=[offer], printed=False)
        elif (upset := self.worst_upset) and "allow_split" not in upset.changes and not is_editing:
            fit = Action("Fit your timings", {"tab": "fit"}, "hardware")
            yield Notice("Measurements can settle the assumptions.", actions=[fit])

    def caveats(self) -> Iterator[Notice]:
        if far := analysis.far_from_fit(self.question):
            yield Notice(f"Far outside the fit's measured range: {'; '.join(far[:4])}.", "warning")
        unable: dict[str, list[str]] = {}
        idle, other_work = {}, []
        for (name, changes), why in zip(
            self.question.options.items(), self.grid.why_not, strict=True
        ):
            if why:
                unable.setdefault(why, []).append(name)
            elif self._is_today(changes):
                idle[name] = changes
            elif not changes.keys().isdisjoint(_WORK):
                other_work.append(name)
        for why, names in unable.items():
            yield Notice(f"With {named(names)}: {why}.", "warning")
        if idle:
            s, keys = self.scenario, {key for changes in idle.values() for key in changes}
            undo = {key: s.usual(key) for key in keys if getattr(s, key) != s.usual(key)}
            reset = [Action("Reset that what-if", undo)] if undo else []
            yield Notice(f"Today's server has {named(idle)} already.", "info", reset)
        if other_work:
            text = "changes the work, so the speedup is that of a step, not a token"
            yield Notice(f"Taking {named(other_work)} {text}.", "warning")

    def _is_today(self, changes: Cells) -> bool:
        today = self.question.today
        return all(
            math.isclose(figure_of(key, today | changes), figure_of(key, today))
            if key in SCALABLE
            else key in today and today[key] == value
            for key, value in changes.items()
        )

    def remarks(self) -> Iterator[Notice]:
        """What the readers of the jobs' files noted."""
        for entry, job in zip(self.question.study.jobs, self.question.jobs, strict=True):
            if "preset" not in entry and (remarks := job.work(job.keywords).remarks):
                yield Notice(f"{job.name}: {'. '.join(remarks)}.")

    def opening(self, job: int, assumption: Assumption, change: Cells) -> Cells:
        """The changes that open a cell: this job, under this assumption and option."""
        return self.question.cell(self.question.study.jobs[job], assumption, change)

    def by_assumption(self) -> list[Block]:
        grid, ranking, job = self.grid, self.ranking, int(self.grid.shares.argmax())
        if not ranking.speedups:
            return [self.options_table()]
        title = f"{ranking.lead}. {ranking.unless}"
        if len(title) > _TITLE_LENGTH:
            title = f"{ranking.lead} as set, but not under {len(ranking.upsets)} other assumptions"
        cells = charts.cell_chart(
            "study-readings",
            title if ranking.upsets else f"{ranking.lead}, and no one assumption changes that",
            pd.DataFrame(grid.speedups.T, [r.label for r in grid.assumptions], [*grid.options]),
            [[self._tip(job, ns) for ns in row] for row in grid.option_ns[:, :, job].T],
            lambda row, option: self.opening(job, grid.assumptions[row], self.changes[option]),
            data=self.data,
            footnote=self.footnote,
            subtitle="Speedup of the mix's GEMMs under each assumption; ★ marks the best",
        )
        return [charts.gain_chart(grid, ranking, self.data, self.footnote), cells]

    def by_job(self) -> list[Block]:
        grid, ranking = self.grid, self.ranking
        times_ns = grid.option_ns[:, 0].T
        speedups = pd.DataFrame(grid.today_ns[0][:, None] / times_ns, self.mix, [*grid.options])
        title = f"{ranking.lead}, as set"
        if ranking.winners:
            own = speedups[ranking.winners[0]].to_numpy()
            job = int((grid.shares * (1 - 1 / own)).argmax())
            gain = f"{times(own[job])}{ranking.scope}"
            title = f"As set, {named(ranking.winners[:1])} saves most on {self.names[job]}: {gain}"
        cells = charts.cell_chart(
            "study-jobs",
            title,
            speedups,
            [[self._tip(job, ns) for ns in row] for job, row in enumerate(times_ns)],
            lambda job, option: self.opening(job, AS_SET, self.changes[option]),
            data=lambda: speedups.melt(
                var_name="option", value_name="speedup", ignore_index=False
            ).reset_index(names="job"),
            footnote=self.footnote,
            subtitle="Speedup of each job's GEMMs; ★ marks the best",
        )
        growths = analysis.growth(self.question)
        curves = [charts.growth_chart(x, ranking.scope, self.footnote) for x in growths]
        pairs = [*zip(curves[::2], curves[1::2], strict=False)]
        tables: list[Block] = [
            self._jobs_table(),
            *self.remarks(),
            self.options_table(),
        ]
        return [cells, *tables, *pairs, *curves[2 * len(pairs) :]]

    def _time(self, job: int, total_ns: float) -> str:
        return f"{'at least ' if self.question.jobs[job].uncounted else ''}{duration(total_ns)}"

    def _tip(self, job: int, total_ns: float) -> str:
        takes = "cannot run" if np.isnan(total_ns) else f"takes {self._time(job, total_ns)}"
        return f"Click to open {self.names[job]}, which {takes}"

    def _jobs_table(self) -> Table:
        rows, buttons = [], []
        for job, name in enumerate(self.names):
            today = self._time(job, self.grid.today_ns[0, job])
            rows.append([name, percent(self.grid.shares[job]), today])
            changes = self.opening(job, AS_SET, {})
            buttons.append(Action("Open", changes, charts.screen_of(changes), visit=True))
        return Table("study-mix", "The jobs", ["Job", "Share", "Time today"], rows, None, buttons)

    def options_table(self) -> Table:
        speedup = f"Speedup{self.ranking.scope}"
        headers, rows = ["Option", "Changes", speedup, "Over the assumptions", "Best under"], []
        records = self.as_set.to_dict("records")
        for row, changes, own in zip(records, self.changes, self.grid.speedups, strict=True):
            wins = sum(row["option"] in leaders for leaders in self.ranking.leaders.values())
            figures = [times(row["speedup"]), _range(own) if row["runs"] else ""]
            costs = [row[name] for name in ("cost", "gain_per_cost") if name in row]
            rows.append(
                [row["option"], changes_in_words(changes), *figures, f"{wins} of {len(own)}"]
                + ["" if np.isnan(x) else sig(x) for x in costs]
            )
        if "cost" in self.rows:
            headers += ["Cost", "Gain per cost"]
        return Table("study", "The options", headers, rows, self.data)


def _range(speedups: np.ndarray) -> str:
    return f"{times(np.nanmin(speedups))} to {times(np.nanmax(speedups))}"


SCREEN = Screen(
    "study",
    "Study",
    "Hardware",
    "Which hardware change pays most on my mix of work?",
    view,
    asked_by="study",
    works=works,
    prepare=prepare,
    remedies=[Action("Open the study's worked example", {"study": None})],
)
