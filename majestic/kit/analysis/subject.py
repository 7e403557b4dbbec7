"""What a screen analyses, one GEMM or a whole workload, timed over arrays of what-ifs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from majestic.core.checks import InputError, Values, spread
from majestic.core.lazy import cached_property
from majestic.kit.analysis.workload import WorkloadSetup, bill
from majestic.kit.scenario import Scenario
from majestic.server import Estimate, Tiling
from majestic.server.equations import TERMS
from majestic.server.inputs import PER_GEMM
from majestic.server.parts import PARTS
from majestic.server.result import design_of
from majestic.server.setup import Setup, setup_of
from majestic.server.tiling import TILING
from majestic.workload.evaluation import Times, evaluate
from majestic.workload.on_server import ServerMachine, tilings_of
from majestic.workload.operations import Operations


@dataclass(frozen=True)
class Outcome:
    """Totals over all of a subject's GEMMs. Scalars, or arrays shaped as the what-ifs."""

    times: Times[Estimate]

    def _whole(self, values: Values) -> Values:
        return spread(values, self.times.rows.shape[:-1])

    def _summed(self, attribute: str) -> Values:
        return self._whole(self.times.summed(getattr(self.times.rows, attribute)))

    @cached_property
    def total_ns(self) -> Values:
        return self._whole(self.times.total_ns)

    @cached_property
    def fits(self) -> Values:
        return self._whole(self.times.rows.fits.all(axis=-1))

    @cached_property
    def terms(self) -> dict[str, Values]:
        return {name: self._summed(term.attribute) for name, term in TERMS.items()}

    @cached_property
    def parts(self) -> dict[str, Values]:
        return {name: self._summed(part.attribute) for name, part in PARTS.items()}

    @cached_property
    def bottleneck(self) -> Values:
        """It is called memory if most of the transfer is in rows that wait for memory."""
        rows = self.times.rows
        held_up_ns = self.times.summed(rows.transfer_ns * (rows.memory_wait_ns > 0))
        totals = {TERMS[name].attribute: ns for name, ns in self.terms.items()}
        totals |= {"memory_ns": held_up_ns, "link_ns": self.terms["transfer"] - held_up_ns}
        return self._whole(design_of(rows).given(**totals).bottleneck)

    @property
    def busy_minds(self) -> Values:
        """The MINDs at work in the first pass; for a workload, the mean over its time."""
        rows = self.times.rows
        return self._whole(self.times.summed(rows.busy_minds * rows.total_ns) / self.total_ns)


@dataclass(frozen=True)
class Subject:
    setup: Setup
    workload: WorkloadSetup | None = None
    """None where the subject is the setup's own GEMM."""
    most_rows: int | None = None
    """Keeps only so many of a workload's longest rows."""

    @staticmethod
    @lru_cache(maxsize=16)
    def of(s: Scenario, which: str | None = None) -> "Subject":
        if (which or s.subject) == "gemm":
            return _cached(Subject(setup_of(s)))
        workload = WorkloadSetup.of(s)
        setup = replace(workload.server, auto_tiling=not workload.settings.keep_tiling)
        return _cached(Subject(setup, workload))

    @property
    def is_whole(self) -> bool:
        """False where some work is uncounted: its times are lower bounds, and give no ratio."""
        return not (self.workload and bill(self.workload).uncounted)

    @cached_property
    def _kept_rows(self) -> Any:
        assert self.workload
        times_ns = bill(self.workload).frame.total_ns.to_numpy()
        longest_first = np.argsort(-times_ns, kind="stable")
        return longest_first[: self.most_rows] if self.most_rows else slice(None)

    @cached_property
    def operations(self) -> Operations:
        if self.workload is None:
            return Operations.of_lone_gemm(**{name: getattr(self.setup, name) for name in PER_GEMM})
        whole = bill(self.workload).times.operations
        return whole.take(self._kept_rows) if self.most_rows else whole

    def times(self, *, retile: bool | None = None, **what_ifs: Any) -> Times[Estimate]:
        """`retile` overrides whether each row gets its best tiling, or keeps the one it has now."""
        inputs, operations = self.setup.inputs(**what_ifs), self.operations
        own = {name: inputs.pop(name) for name in PER_GEMM}
        if varied := what_ifs.keys() & PER_GEMM:
            if self.workload:
                raise InputError(f"A workload's GEMMs each have their own {min(varied)}")
            operations = Operations.of_lone_gemm(**own)
        asked = {name: what_ifs[name] for name in what_ifs.keys() & TILING}
        server = {name: value for name, value in inputs.items() if name not in TILING}
        if self.setup.auto_tiling and not asked if retile is None else retile:
            machine = ServerMachine.of(**server)
        elif self.workload and self.setup.auto_tiling:
            step: Any = inputs["hardware"].tile_step
            now = tilings_of(bill(self.workload).times.rows)
            held = {name: now[name][self._kept_rows] for name in now.keys() - asked.keys()}
            smallest = Tiling(step, step)._asdict()
            machine = ServerMachine.of(**server | smallest | asked).holding(held)
        else:
            machine = ServerMachine.of(**server | self.setup.tiling._asdict() | asked)
        return evaluate(operations, machine)

    def outcome(self, *, retile: bool | None = None, **what_ifs: Any) -> Outcome:
        return Outcome(self.times(retile=retile, **what_ifs))

    @cached_property
    def held(self) -> Times[Estimate]:
        """The times with each row's present tiling."""
        if self.workload and not self.most_rows:
            return bill(self.workload).times
        return self.times(retile=False)

    @cached_property
    def now(self) -> Outcome:
        return Outcome(self.held)

    def each(self, changes: Sequence[Mapping[str, Any]]) -> Outcome:
        """The outcome of each set of changes on its own, as arrays in the same order."""
        names = {name for change in changes for name in change}
        varied: dict[str, Any] = {
            name: [change.get(name, getattr(self.setup, name)) for change in changes]
            for name in names
        }
        return self.outcome(**varied)


@lru_cache(maxsize=16)
def _cached(subject: Subject) -> Subject:
    """An equal Subject from an earlier call, if any, so that its cached results are reused."""
    return subject
