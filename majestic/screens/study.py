"""Which change to the server pays most on a mix of work, and does that survive the unknowns?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from majestic._lazy import cached_property
from majestic._units import counted, duration, percent, sig
from majestic.analysis import study as analysis
from majestic.analysis.study import Question
from majestic.charts import study as charts
from majestic.charts.marks import shortened
from majestic.scenario import Scenario
from majestic.scenario.study import EXAMPLE, Study, changes_of, changes_text
from majestic.screens import wording
from majestic.screens.view import Action, Block, Metric, Notice, Panel, Table, View
from majestic.study import verdict
from majestic.study.comparison import AS_SET
from majestic.study.ranking import TIE, Ranking, times

_METHOD = (
    "Speedup = 1 / Σ share × (time with the option / time today). A share is the job's part of "
    "today's time under whichever reading. Every GEMM gets its best tiling each time.",
    "Each reading changes one unknown, for today's server and the option's alike. Two together "
    "may change the winner where neither does alone. Those that a fit has settled are left out.",
    f"Speedups within {percent(TIE - 1)} tie. Gain per cost is (speedup − 1) / cost, in your unit.",
)
_TITLE_LENGTH, _MIX_LENGTH = 140, 170
"""The most that a slide holds."""
_WORK = ("phase", "batch", "tokens", "logits")
_EDIT = Panel("edit", "Jobs and options", list, printed=False)


def prepare(s: Scenario) -> None:
    analysis.prepare(Question.of(s), grown=True)


def view(s: Scenario) -> View:
    question = Question.of(s)
    if not question.study.is_ready:
        example = Action("Open the worked example", {"study": None})
        text = "Type them below, or press “Add to the study” on another screen."
        notice = Notice(text, actions=[] if question.study.jobs or question.options else [example])
        panel = Panel(_EDIT.key, _EDIT.label, list, False, ("verdict", "jobs"))
        return View(
            "A study needs a job with a share, and an option.", [], [panel], _METHOD, [notice]
        )
    answer = Answer(question)
    panels = [
        Panel("verdict", "Verdict", answer.by_reading),
        Panel("jobs", "Where the gain comes from", answer.by_job),
        _EDIT,
    ]
    return View(verdict(answer.rows), [*answer.metrics()], panels, _METHOD, [*answer.notices(s)])


@dataclass
class Answer:
    question: Question

    def __post_init__(self) -> None:
        self.grid = analysis.grid(self.question)
        self.rows = self.grid.frame()
        self.as_set = self.rows[self.rows.reading == AS_SET.label]
        self.ranking = Ranking.of(self.rows)
        self.names = [job.name for job in self.question.jobs]
        self.changes = [*self.question.options.values()]
        self.asked = {
            dict(o)["name"]: changes_text(changes_of(o)) for o in self.question.study.options
        }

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
        scopes = {r.label: r.changes.get("bandwidth_scope", scope) for r in self.grid.readings}
        return self.rows.assign(
            changes=self.rows.option.map(self.asked),
            jobs=" + ".join(self.mix),
            today="; ".join([wording.aius(server), *wording.what_ifs(server).values()]),
            bandwidth_scope=self.rows.reading.map(scopes),
        )

    def metrics(self) -> Iterator[Metric]:
        ranking, speedups = self.ranking, self.grid.speedups
        if ranking.winners:
            name = ranking.winners[0]
            yield Metric("Best speedup", times(ranking.speedups[name]), shortened(name, 40))
            own = speedups[self.grid.options.index(name)]
            yield Metric(
                "Its range", _range(own), f"over {len(own)} readings of what the vendor leaves open"
            )
            if upsets := [i for i, r in enumerate(self.grid.readings) if r.label in ranking.upsets]:
                # The reading under which the winner keeps least of its gain.
                worst = min(upsets, key=lambda i: own[i])
                note = f"with it, the winner gives {times(own[worst])}"
                yield Metric("Find out first", self.grid.readings[worst].label, note)
        if "cost" in self.rows and (priced := self.as_set[self.as_set.gain_per_cost > 0]).size:
            best = priced.nlargest(1, "gain_per_cost").iloc[0]
            note = f"{shortened(best.option, 40)}, of {self.as_set.cost.count()} with a cost"
            yield Metric("Best gain per cost", sig(best.gain_per_cost), note)

    def notices(self, s: Scenario) -> Iterator[Notice]:
        if self.question.study == EXAMPLE:
            edit = [Action("Edit it", {"tab": _EDIT.key})] if s.tab != _EDIT.key else []
            empty = Action("Start afresh", {"study": Study((), ()), "tab": _EDIT.key})
            yield Notice("These jobs and options are a worked example.", actions=[*edit, empty])
        if far := analysis.far_from_fit(self.question):
            yield Notice(f"Far outside the fit's measured range: {'; '.join(far[:4])}.", "warning")
        for entry, job in zip(self.question.study.jobs, self.question.jobs, strict=True):
            if uncounted := getattr(job.workload, "uncounted", ()):
                text = (
                    f"{job.name} is timed without {'; '.join(uncounted)}, which may gain otherwise."
                )
                yield Notice(text, "warning")
            if job.workload.notes and "preset" not in dict(entry):
                yield Notice(f"{job.name}: {'. '.join(job.workload.notes)}.")
        today = self.question.today
        for (name, changes), why in zip(
            self.question.options.items(), self.grid.why_not, strict=True
        ):
            if why:
                yield Notice(f"With “{name}”: {why}.", "warning")
            elif all(key in today and today[key] == value for key, value in changes.items()):
                undo = {key: s.usual(key) for key in changes}
                actions = [Action("Reset that what-if", undo)] if undo != changes else []
                text = f"Today's server has “{name}” already, so it gains nothing."
                yield Notice(text, "info", actions)
            elif not changes.keys().isdisjoint(_WORK):
                text = f"“{name}” changes the work, so its speedup is that of a step, not a token."
                yield Notice(text, "warning")

    def by_reading(self) -> list[Block]:
        grid, job = self.grid, int(self.grid.shares.argmax())
        if not self.ranking.speedups:
            return [self._options_table()]
        title = f"{self.ranking.lead}. {self.ranking.unless}"
        if len(title) > _TITLE_LENGTH:
            title = f"The answer holds under {self.ranking.held}"
        cells = charts.cell_chart(
            "study-readings",
            title,
            pd.DataFrame(grid.speedups.T, [r.label for r in grid.readings], [*grid.options]),
            [[self._opens(job, ns) for ns in row] for row in grid.option_ns[:, :, job].T],
            lambda r, o: self.question.cell(
                self.question.study.jobs[job], grid.readings[r], self.changes[o]
            ),
            data=self.data,
            footnote=self.footnote,
            subtitle="Speedup of the whole mix under each reading; ★ marks the best",
        )
        gains = charts.gain_chart(grid, self.ranking, self.data, self.footnote)
        return [gains, cells, self._options_table()]

    def by_job(self) -> list[Block]:
        grid, jobs = self.grid, self.question.study.jobs
        times_ns = grid.option_ns[:, 0].T
        speedups = pd.DataFrame(grid.today_ns[0][:, None] / times_ns, self.mix, [*grid.options])
        title = self.ranking.lead
        if self.ranking.winners:
            own = speedups[self.ranking.winners[0]].to_numpy()
            job = int((grid.shares * (1 - 1 / own)).argmax())
            winner = shortened(self.ranking.winners[0], 40)
            title = f"“{winner}” saves most on {self.names[job]}: {times(own[job])}"
        cells = charts.cell_chart(
            "study-jobs",
            title,
            speedups,
            [[self._opens(job, ns) for ns in row] for job, row in enumerate(times_ns)],
            lambda job, o: self.question.cell(jobs[job], AS_SET, self.changes[o]),
            data=lambda: speedups.melt(
                var_name="option", value_name="speedup", ignore_index=False
            ).reset_index(names="job"),
            footnote=self.footnote,
            subtitle="Speedup of each job, as set; ★ marks the best",
        )
        rows = [
            [name, percent(share), duration(ns)]
            for name, share, ns in zip(self.names, grid.shares, grid.today_ns[0], strict=True)
        ]
        openings = [self.question.cell(job, AS_SET, {}) for job in jobs]
        actions = [Action("Open", changes, charts.screen_of(changes)) for changes in openings]
        table = Table("study-mix", "The jobs", ["Job", "Share", "Time today"], rows, None, actions)
        curves = [charts.growth_chart(g, self.footnote) for g in analysis.growth(self.question)]
        pairs = [*zip(curves[::2], curves[1::2], strict=False)]
        return [cells, *pairs, *curves[2 * len(pairs) :], table]

    def _opens(self, job: int, total_ns: float) -> str:
        takes = "cannot run" if np.isnan(total_ns) else f"takes {duration(total_ns)}"
        return f"Click to open {self.names[job]}, which {takes}"

    def _options_table(self) -> Table:
        headers, rows = ["Option", "Changes", "Speedup", "Over the readings", "Best under"], []
        for row, own in zip(self.as_set.to_dict("records"), self.grid.speedups, strict=True):
            wins = sum(row["option"] in leaders for leaders in self.ranking.leaders.values())
            figures = [times(row["speedup"]), _range(own) if row["runs"] else ""]
            costs = [row[name] for name in ("cost", "gain_per_cost") if name in row]
            rows.append(
                [row["option"], self.asked[row["option"]], *figures, f"{wins} of {len(own)}"]
                + ["" if np.isnan(x) else sig(x) for x in costs]
            )
        if "cost" in self.rows:
            headers += ["Cost", "Gain per cost"]
        return Table("study", "The options", headers, rows, self.data)


def _range(speedups: np.ndarray) -> str:
    return f"{times(np.nanmin(speedups))} to {times(np.nanmax(speedups))}"
