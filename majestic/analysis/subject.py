"""What a question is about, one GEMM or a whole workload, timed over arrays of what-ifs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from majestic._checks import InputError, Values, spread
from majestic._lazy import cached_property
from majestic.analysis.workload import Job, bill
from majestic.scenario import Scenario
from majestic.scenario.setup import Setup, setup_of
from majestic.server import Estimate
from majestic.server.equations import TERMS
from majestic.server.inputs import PER_GEMM
from majestic.server.result import design_of
from majestic.server.tiling import TILING


class Outcome(NamedTuple):
    """Of all of a subject's GEMMs and their repeats. Scalars, or arrays shaped as the what-ifs."""

    total_ns: Values
    fits: Values
    bottleneck: Values
    terms: dict[str, Values]
    busy_minds: Values
    """In a first pass; for a workload, the mean over its time."""


@dataclass(frozen=True)
class Subject:
    setup: Setup
    job: Job | None = None
    """None where the subject is the setup's own GEMM."""
    most_rows: int | None = None
    """Keeps only so many of a workload's longest rows."""

    @staticmethod
    def of(s: Scenario, which: str | None = None) -> "Subject":
        if (which or s.subject) == "gemm":
            return _kept(Subject(setup_of(s)))
        job = Job.of(s)
        return _kept(Subject(replace(job.server, auto_tiling=not job.settings.keep_tiling), job))

    @cached_property
    def rows(self) -> dict[str, Values]:
        """Each GEMM as it is timed, with its repeats and the tiling that it has now."""
        if self.job is None:
            gemm = {name: getattr(self.setup, name) for name in PER_GEMM}
            return gemm | self.setup.tiling._asdict() | {"repeat": 1}
        frame = bill(self.job).launches
        frame = frame.nlargest(self.most_rows, "total_ns") if self.most_rows else frame
        return {name: frame[name].to_numpy() for name in (*PER_GEMM, *TILING, "repeat")}

    def estimate(self, *, retile: bool | None = None, **what_ifs: Any) -> Estimate:
        """The last axis is the rows. `retile` overrides whether each gets its best tiling."""
        if self.job and (fixed := what_ifs.keys() & PER_GEMM):
            raise InputError(f"A workload's GEMMs each have their own {min(fixed)}")
        inputs = {name: self.rows[name] for name in PER_GEMM}
        inputs |= {name: np.asarray(values)[..., None] for name, values in what_ifs.items()}
        inputs["count"] = np.atleast_1d(inputs["count"])
        if retile is None:
            retile = self.setup.auto_tiling and what_ifs.keys().isdisjoint(TILING)
        if retile:
            return self.setup.best(**inputs)
        return self.setup.estimate(**{name: self.rows[name] for name in TILING} | inputs)

    def summed(self, each_ns: Values) -> Values:
        return (each_ns * self.rows["repeat"]).sum(axis=-1)

    def outcome(self, *, retile: bool | None = None, **what_ifs: Any) -> Outcome:
        return self._outcome_of(self.estimate(retile=retile, **what_ifs))

    def _outcome_of(self, result: Estimate) -> Outcome:
        design, total_ns = design_of(result), self.summed(result.total_ns)
        terms = {name: self.summed(ns) for name, ns in result.terms.items()}
        totals = {TERMS[name].attribute: ns for name, ns in terms.items()}
        memory_bound_ns = self.summed(result.transfer_ns * (design.memory_ns > design.link_ns))
        totals |= {"memory_ns": memory_bound_ns, "link_ns": terms["transfer"] - memory_bound_ns}
        bottleneck = design.given(**totals).bottleneck
        busy_minds = self.summed(result.busy_minds * result.total_ns) / total_ns
        fits = result.fits.all(axis=-1)
        given = partial(spread, shape=result.shape[:-1])
        terms = {name: given(ns) for name, ns in terms.items()}
        return Outcome(given(total_ns), given(fits), given(bottleneck), terms, given(busy_minds))

    @cached_property
    def held(self) -> Estimate:
        """Each row as it is tiled now."""
        return self.estimate(retile=False)

    @cached_property
    def now(self) -> Outcome:
        return self._outcome_of(self.held)

    def each(self, changes: Sequence[Mapping[str, Any]]) -> Outcome:
        """Position i has the changes i, and all else as it is now."""
        names = {name for change in changes for name in change}
        varied: dict[str, Any] = {
            name: [change.get(name, getattr(self.setup, name)) for change in changes]
            for name in names
        }
        return self.outcome(**varied)


@lru_cache(maxsize=16)
def _kept(subject: Subject) -> Subject:
    """An equal one from before, which has worked things out already."""
    return subject
