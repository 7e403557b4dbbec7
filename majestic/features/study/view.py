"""What the Study screen says."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from majestic.core.checks import InputError
from majestic.core.units import percent, sig
from majestic.features.study import actions, answer, panels
from majestic.features.study.answer import StudySetup
from majestic.features.study.entries import EXAMPLE, Cells, Study
from majestic.features.study.result import StudyResult, speedup_range
from majestic.kit.charts.marks import shortened
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Metric, Notice, Panel, Screen, View
from majestic.server.assumptions import figure_of
from majestic.study.multiples import SCALABLE
from majestic.study.ranking import TIE, named, times
from majestic.workload.work import Work

_METHOD = (
    "Speedup = 1 / Σ share × (time with the option / time today). A share is the job's part of "
    "today's time under whichever assumption. Every GEMM gets its best tiling each time.",
    "Each assumption changes one thing that the vendor leaves open, for today's server and the "
    "option's alike. Two together may change the winner where neither does alone. Those that a "
    "fit has settled are left out.",
    f"Speedups within {percent(TIE - 1)} tie. Gain per cost is (speedup − 1) / cost, in your unit.",
)
_WORK = ("phase", "batch", "tokens", "logits")
_JOBS_TAB = Panel("jobs", "Jobs and options", list)


def prepare(s: Scenario) -> None:
    answer.prepare(StudySetup.of(s), grown=True)


def works(s: Scenario) -> dict[str, Work]:
    setup = StudySetup.of(s)
    pairs = zip(setup.jobs, setup.subjects, strict=True)
    return {job.name: subject.work for job, subject in pairs if job.share}


def view(s: Scenario) -> View:
    if s.study and not s.study.is_ready:
        return _unfinished(s, s.study)
    result = StudyResult(StudySetup.of(s))
    return View(
        result.ranking.headline,
        metrics=list(_metrics(result)),
        panels=[
            Panel("verdict", "Verdict", partial(panels.by_assumption, result)),
            replace(_JOBS_TAB, build=partial(panels.by_job, result)),
        ],
        method=_METHOD,
        notices=[*_caveats(s, result), *_next_step(s, result)],
    )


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
    return View(
        f"Your study needs {' and '.join(lacks)}.",
        metrics=[],
        panels=[panel],
        method=_METHOD,
        notices=[notice],
    )


def _metrics(result: StudyResult) -> Iterator[Metric]:
    ranking, options, speedups = result.ranking, result.timed.options, result.timed.speedups
    if not ranking.speedups:
        return
    best, speedup = next(iter(ranking.speedups.items()))
    note = shortened(best, 40) + (f",{ranking.scope}" if ranking.scope else "")
    yield Metric("Best speedup", times(speedup), note)
    yield Metric("Its range", speedup_range(speedups[options.index(best)]), "over the assumptions")
    # An option that fails to run under some assumption is sure of nothing.
    least = np.nan_to_num(speedups).min(axis=1)
    if least.max() > TIE:
        note = f"{shortened(options[least.argmax()], 40)}, at its worst"
        yield Metric("Surest speedup", times(least.max()), note)
    else:
        yield Metric("Surest speedup", "none", "no option always gains")
    if not (upset := result.worst_upset):
        yield Metric("Find out first", "nothing", "no one assumption changes this")
    else:
        leaders = ranking.upsets[upset.label]
        outcome = f"{shortened(leaders[0], 40)} wins" if leaders else "none gains"
        yield Metric("Find out first", upset.label, f"with it, {outcome}")
    if "cost" in result.rows and (priced := result.as_set[result.as_set.gain_per_cost > 0]).size:
        row = priced.nlargest(1, "gain_per_cost").iloc[0]
        note = f"{shortened(row.option, 40)}, of {result.as_set.cost.count()} with a cost"
        yield Metric("Best gain per cost", sig(row.gain_per_cost), note)


def _next_step(s: Scenario, result: StudyResult) -> Iterator[Notice]:
    is_editing = s.tab == _JOBS_TAB.key
    if result.setup.study == EXAMPLE:
        edit = Action("Make it yours", {"tab": _JOBS_TAB.key})
        afresh = Action("Start afresh", {"study": Study()})
        offer = afresh if is_editing else edit
        yield Notice("This is a worked example.", actions=[offer], printed=False)
    elif (upset := result.worst_upset) and "allow_split" not in upset.changes and not is_editing:
        fit = Action("Fit your timings", {"tab": "fit"}, "hardware")
        yield Notice("Measurements can settle the assumptions.", actions=[fit])


def _caveats(s: Scenario, result: StudyResult) -> Iterator[Notice]:
    if far := answer.far_from_fit(result.setup):
        yield Notice(f"Far outside the fit's measured range: {'; '.join(far[:4])}.", "warning")
    unable: dict[str, list[str]] = {}
    idle, other_work = {}, []
    for (name, changes), why in zip(
        result.setup.options.items(), result.timed.why_not, strict=True
    ):
        if why:
            unable.setdefault(why, []).append(name)
        elif _is_today(result, changes):
            idle[name] = changes
        elif not changes.keys().isdisjoint(_WORK):
            other_work.append(name)
    for why, names in unable.items():
        yield Notice(f"With {named(names)}: {why}.", "warning")
    if idle:
        keys = {key for changes in idle.values() for key in changes}
        undo = {key: s.usual(key) for key in keys if getattr(s, key) != s.usual(key)}
        reset = [Action("Reset that what-if", undo)] if undo else []
        yield Notice(f"Today's server has {named(idle)} already.", "info", reset)
    if other_work:
        text = "changes the work, so the speedup is that of a step, not a token"
        yield Notice(f"Taking {named(other_work)} {text}.", "warning")


def _is_today(result: StudyResult, changes: Cells) -> bool:
    today = result.setup.today
    return all(
        math.isclose(figure_of(key, today | changes), figure_of(key, today))
        if key in SCALABLE
        else key in today and today[key] == value
        for key, value in changes.items()
    )


SCREEN = Screen(
    name="study",
    title="Study",
    group="Hardware",
    question="Which hardware change pays most on my mix of work?",
    view=view,
    asked_by="study",
    works=works,
    prepare=prepare,
    remedies=[Action("Open the study's worked example", {"study": None})],
)
