"""Every job under every option and every assumption."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from majestic.core.checks import Floats, InputError, option, refusal, shown
from majestic.core.messages import Message
from majestic.core.settings import Number, Text
from majestic.server import RateTable
from majestic.server.assumptions import (
    ASSUMPTIONS,
    Assumption,
    assumptions_of,
    multiplied,
    scaled_figure,
)
from majestic.server.hardware import HARDWARE_SETTINGS, VENDOR, checked_hardware, numbers_of
from majestic.server.inputs import INPUT_SETTINGS, SERVER_INPUTS, Inputs, holding_split
from majestic.study.multiples import Multiple, multiple_in
from majestic.study.timing import Job, part_of, timed
from majestic.workload.evaluation import Progress
from majestic.workload.timing import STEP

MAX_ENTRIES = 12
"""The most jobs in a study, and the most options."""
COST = Number(
    "Cost",
    "In any one unit: area, watts or money",
    low=1e-9,
    high=1e15,
    integral=False,
    none="none",
)
NAME = Text("Name", "What the verdict and the charts call it")

_INPUTS = (*SERVER_INPUTS, "split_k")
_SETTINGS = {**{name: INPUT_SETTINGS[name] for name in _INPUTS}, **HARDWARE_SETTINGS}
_KEYWORDS = (*_SETTINGS, *STEP, "hardware", "rates", "tiling")


def applied(
    today: Mapping[str, Any], assumption: Assumption, change: Mapping[str, Any]
) -> dict[str, Any]:
    """The server under an assumption and an option. Where both set an input, the option wins.

    An assumption's factors come last: if memory is half as fast as claimed, so is a doubled one.
    """
    asked = {**assumption.changes, **change}
    for name, value in change.items():
        if isinstance(value, Multiple):
            asked[name] = _SETTINGS[name].parse(name, multiplied(name, today, value.factor))
    values = {**today, **asked}
    values |= {name: scaled_figure(name, values, by) for name, by in assumption.factors.items()}
    if values["aius"] and values["aius"] > values["aius_per_server"]:
        # Where only one of the two is asked for, the other follows it.
        if "aius" in asked and "aius_per_server" not in asked:
            values["aius_per_server"] = values["aius"]
        if "aius_per_server" in asked and "aius" not in asked:
            values["aius"] = values["aius_per_server"]
    return values


@dataclass(frozen=True)
class StudyTimes:
    """Each job's time, today and with each option, under each assumption."""

    options: Sequence[str]
    assumptions: Sequence[Assumption]
    shares: Floats
    today_ns: Floats
    """By assumption and job."""
    option_ns: Floats
    """By option, assumption and job; NaN where the job cannot run."""
    why_not: Sequence[str]
    costs: Sequence[float | None]
    uncounted: Sequence[str]
    """The work in the jobs' files that could not be timed, and so is in no speedup."""

    @property
    def speedups(self) -> Floats:
        """By option and assumption."""
        return speedup(self.shares, self.today_ns, self.option_ns)

    def frame(self) -> pd.DataFrame:
        rows = pd.DataFrame(
            product(self.options, (assumption.label for assumption in self.assumptions)),
            columns=["option", "reading"],
        ).assign(speedup=self.speedups.ravel())
        rows["runs"] = rows.speedup.notna()
        rows["why_not"] = np.where(rows.runs, "", np.repeat(self.why_not, len(self.assumptions)))
        if any(self.costs):
            rows["cost"] = np.repeat(np.array(self.costs, dtype=float), len(self.assumptions))
            rows["gain_per_cost"] = (rows.speedup - 1) / rows.cost
        if self.uncounted:
            rows["uncounted"] = "; ".join(self.uncounted)
        return rows


def speedup(shares: Floats, today_ns: Floats, changed_ns: Floats) -> Floats:
    return np.asarray(shares.sum() / (shares * (changed_ns / today_ns)).sum(axis=-1))


def compare(
    jobs: Sequence[Job],
    options: Mapping[str, Mapping[str, Any]],
    *,
    settled: Collection[str] = (),
    progress: Progress | None = None,
    **keywords: Any,
) -> pd.DataFrame:
    """The speedup of a mix of jobs under each option and each assumption, "as set" first.

    The columns are `option`, `reading` (the assumption), `speedup`, `runs` and `why_not`; with any
    cost, also `cost` and `gain_per_cost`. An option under which a job cannot run has NaN.
    Where some of a job's work cannot be timed, `uncounted` names it; speedups are of the rest.

    Args:
        options: By name, each one's changes: hardware figures, or keywords as below. A figure
            may be a multiple of today's, such as "2x" or "+50%". An option's `cost`, if it has
            one, is in any unit that the options share.
        settled: The assumptions to leave out, as `Fit.settled` names them.
        progress: Called as `progress(done, total)`.
        keywords: Today's server, as for `workload.estimate`. A job's own keywords come first.

    Raises:
        InputError: naming the job or option, and the value that cannot be used.
    """
    today = today_of(keywords)
    settling = [assumption.settled_by for assumption in ASSUMPTIONS]
    known = list(dict.fromkeys([*settling, *HARDWARE_SETTINGS]))
    names = [settled] if isinstance(settled, str) else settled
    assumptions = assumptions_of(today, [option("settled", name, known) for name in names])
    _check_counts(jobs, options)
    return study_times(jobs, options, today, assumptions, progress).frame()


def today_of(keywords: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {name: getattr(Inputs, name) for name in _INPUTS} | {"tiling": None}
    return defaults | _checked({"hardware": VENDOR}) | _checked(keywords)


def study_times(
    jobs: Sequence[Job],
    options: Mapping[str, Mapping[str, Any]],
    today: Mapping[str, Any],
    assumptions: Sequence[Assumption],
    progress: Progress | None = None,
) -> StudyTimes:
    checked = [_option(name, changes) for name, changes in options.items()]
    changes = [{}, *(change for change, _ in checked)]
    times_ns = np.empty((len(changes), len(assumptions), len(jobs)))
    why_not = [""] * len(changes)
    for (i, change), (j, job) in product(enumerate(changes), enumerate(jobs)):
        report = part_of(progress, i * len(jobs) + j, len(changes) * len(jobs))
        who = f"Job {j + 1} ({job.name})" if job.name else f"Job {j + 1}"
        try:
            own = {**today, **_checked(job.keywords)}
            servers = [applied(own, assumption, change) for assumption in assumptions]
            times_ns[i, :, j], why = timed(job, servers, report)
        except InputError as error:
            if i > 0:
                who += f", under the option {shown(list(options)[i - 1])}"
            raise error.within(who) from None
        if i == 0 and np.isnan(times_ns[0, 0, j]):
            raise InputError(Message(f"{who} cannot run today: ", why))
        if why and not why_not[i]:
            why_not[i] = f"{who} cannot run: {why}"
        report(1, 1)
    shares = np.array([job.share for job in jobs])
    uncounted = (work for job in jobs if job.share for work in job.uncounted)
    return StudyTimes(
        options=[*options],
        assumptions=assumptions,
        shares=shares / shares.sum(),
        today_ns=times_ns[0],
        option_ns=times_ns[1:],
        why_not=[why or why_not[0] for why in why_not[1:]],
        costs=[cost for _, cost in checked],
        uncounted=[*dict.fromkeys(uncounted)],
    )


def _check_counts(jobs: object, options: object) -> None:
    if not isinstance(jobs, Sequence) or not all(isinstance(job, Job) for job in jobs):
        raise refusal("jobs", "a list of Job", jobs)
    if not isinstance(options, Mapping):
        raise refusal("options", "a mapping of names to changes", options)
    for what, count in (("jobs", len(jobs)), ("options", len(options))):
        if not 1 <= count <= MAX_ENTRIES:
            raise InputError(f"A study takes from 1 to {MAX_ENTRIES} {what}; got {count}")
    if not any(job.share for job in jobs):
        raise InputError("Every job's share is 0. Give one of them some of the time")


def _option(name: object, changes: object) -> tuple[dict[str, Any], float | None]:
    if not NAME.parse("An option's name", name):
        raise refusal("An option's name", "some text", name)
    try:
        if not isinstance(changes, Mapping):
            raise refusal("its changes", "a mapping, such as {'sram_mib': 24}", changes)
        multiples = {key: x for key, raw in changes.items() if (x := multiple_in(key, raw))}
        rest = {key: raw for key, raw in changes.items() if key not in ("cost", *multiples)}
        return _checked(rest) | multiples, COST.parse("cost", changes.get("cost"))
    except InputError as error:
        raise error.within(f"Option {shown(name)}") from None


def _checked(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Checked, with a Hardware expanded into its figures. Each job checks `phase` and the like."""
    values = holding_split(keywords)
    for name in values.keys() - _KEYWORDS:
        raise InputError(f"{shown(name)} is not one of {', '.join(_KEYWORDS)}")
    if (hardware := values.pop("hardware", None)) is not None:
        hardware = checked_hardware(hardware)
        values = numbers_of(hardware) | {"rates": hardware.rates} | values
    if not isinstance(values.get("rates", VENDOR.rates), RateTable):
        raise refusal("rates", "a RateTable", values["rates"])
    tiling = values.get("tiling")
    if not (tiling is None or (isinstance(tiling, tuple | list) and len(tiling) in (3, 4))):
        raise refusal("tiling", "(tile_m, tile_n, tile_k) or None", tiling)
    return values | {n: _SETTINGS[n].parse(n, v) for n, v in values.items() if n in _SETTINGS}
