"""The work in view on the scenario's server, timed as it is set and under any what-ifs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from majestic.core.checks import Floats, InputError
from majestic.core.lazy import cached_property
from majestic.kit.scenario import Scenario
from majestic.kit.workload_settings import WorkloadSettings
from majestic.server.assumptions import Assumption, assumptions_of
from majestic.server.inputs import PER_GEMM
from majestic.server.search import WorkLimitError, work_limit
from majestic.server.setup import Setup, setup_of, values_of
from majestic.server.tiling import TILING, Tiling
from majestic.workload import Gemm
from majestic.workload.evaluation import Progress
from majestic.workload.on_server import ServerMachine, tilings_of
from majestic.workload.operations import Operations
from majestic.workload.server_times import ServerTimes
from majestic.workload.timing import bill_frame
from majestic.workload.work import Work

MOST_RETILED_ROWS = 200
"""A longer table is too slow to search again for every what-if, so a sample stands in."""

_SAMPLE_ROWS = (MOST_RETILED_ROWS, 50, 12)
"""Large GEMMs and fine tiles cost more to search, so fewer rows may have to do."""
_MOST_SAMPLE_TILINGS = 20_000_000


@dataclass(frozen=True)
class Subject:
    kind: str
    """Which of the scenario's settings describe the work: "gemm" or "workload"."""
    work: Work
    setup: Setup
    """With automatic tiling each row gets its best; otherwise all have the setup's own."""
    most_rows: int | None = None
    """Keeps only so many rows, which stand for them all."""
    _timed: list[ServerTimes] = field(default_factory=list, init=False, compare=False, repr=False)

    @staticmethod
    @lru_cache(maxsize=16)
    def of(s: Scenario, kind: str | None = None) -> "Subject":
        if (kind or s.subject) == "gemm":
            return Subject.of_gemm(s)
        # The scenario's own GEMM is left out, so that changing it does not time a workload again.
        unused = {name: getattr(Setup, name) for name in PER_GEMM}
        finds_tilings = s.auto_tiling or not s.keep_tiling
        setup = setup_of(s, **unused, auto_tiling=finds_tilings)
        return _shared(Subject("workload", workload_of(s), setup))

    @staticmethod
    def of_gemm(setup: Setup) -> "Subject":
        return _shared(Subject("gemm", _one_gemm(gemm_of(setup)), setup_of(setup)))

    def changed(self, **changes: Any) -> "Subject":
        """The same work on another server."""
        return _shared(replace(self, setup=self.setup.changed(**changes)))

    @cached_property
    def one_aiu(self) -> "Subject":
        """What is set against one GPU, chip for chip."""
        return self.changed(aius=1)

    @cached_property
    def operations(self) -> Operations:
        if self.most_rows is None:
            return self.work.operations
        return _sample_of(_shared(replace(self, most_rows=None)).now, self.most_rows)

    def prepare(self, progress: Progress | None = None) -> ServerTimes:
        """Gives `now`, with reports of progress if that is not known yet."""
        if self._timed:
            return self._timed[0]
        if self.kind == "gemm":
            # The setup has searched already, for the screens that read its result.
            machine = self._machine(retile=False, **self.setup.tiling._asdict())
        else:
            machine = self._machine(retile=self.setup.auto_tiling)
            machine.check(self.operations)
        self._timed.append(ServerTimes.of(self.operations, machine, progress))
        return self._timed[0]

    @property
    def now(self) -> ServerTimes:
        return self.prepare()

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row for each GEMM, as `workload.estimate` gives it."""
        return bill_frame(self.work, self.now)

    @property
    def is_split(self) -> bool:
        return bool(np.max(self.now.rows.split_k) > 1)

    def under(self, *, retile: bool | None = None, **what_ifs: Any) -> ServerTimes:
        """`retile` overrides whether each row gets its best tiling, or keeps the one it has now."""
        operations = self.operations
        if sizes := {name: what_ifs.pop(name) for name in PER_GEMM if name in what_ifs}:
            if self.kind == "workload":
                raise InputError(f"A workload's GEMMs each have their own {min(sizes)}")
            operations = operations.given(**sizes)
        if retile is None:
            retile = self.setup.auto_tiling and what_ifs.keys().isdisjoint(TILING)
        machine = self._machine(retile=retile, **what_ifs)
        if self.setup.auto_tiling and not retile:
            rows = self.now.rows
            # A chunk that holds all of a MIND's K is no chunk, and stays none if K grows.
            tile_k = np.where(rows.tile_k < rows.span, rows.tile_k, np.inf)
            found = tilings_of(rows) | {"tile_k": tile_k}
            machine = machine.holding({x: found[x] for x in TILING if x not in what_ifs})
        return ServerTimes.of(operations, machine)

    def each(self, changes: Sequence[Mapping[str, Any]], retile: bool | None = None) -> ServerTimes:
        """Under each set of changes on its own, as arrays in the same order."""
        names = {name for change in changes for name in change}
        varied: dict[str, Any] = {
            name: [change.get(name, getattr(self.setup, name)) for change in changes]
            for name in names
        }
        return self.under(retile=retile, **varied)

    @cached_property
    def sample(self) -> "Subject":
        """Itself, or some rows of a table that is too long to search again and again."""
        return self._cut_to(MOST_RETILED_ROWS)

    def sampled(self, timing: Callable[["Subject"], ServerTimes]) -> ServerTimes:
        """`timing` of the largest sample for which it is not too much work."""
        *larger, fewest = _SAMPLE_ROWS
        if len(self.operations) > fewest:
            for rows in larger:
                with suppress(WorkLimitError), work_limit(_MOST_SAMPLE_TILINGS):
                    return timing(self._cut_to(rows))
        return timing(self._cut_to(fewest))

    def _cut_to(self, rows: int) -> "Subject":
        return self if len(self.operations) <= rows else _shared(replace(self, most_rows=rows))

    @cached_property
    def assumptions(self) -> list[Assumption]:
        """As set first. A tiling set by hand is on the vendor's schedule unless it splits K."""
        server = values_of(self.setup)
        if not self.setup.auto_tiling:
            server["allow_split"] = self.is_split
        return assumptions_of(server, self.setup.settled)

    @cached_property
    def assumed_ns(self) -> dict[str, float]:
        """The time under each assumption, by its label. A long table moves as its sample does."""
        server = values_of(self.setup)
        changes = [assumption.applied_to(server) for assumption in self.assumptions]
        tried = self.sampled(lambda sample: sample.each(changes))
        times_ns: Floats = np.array(np.broadcast_to(tried.total_ns, len(changes)))
        if not self.setup.auto_tiling:
            # Another schedule means another tiling, even where the user's is held otherwise.
            for position, change in enumerate(changes):
                if "allow_split" in change:
                    retiled = partial(Subject.under, retile=True, **change)
                    times_ns[position] = self.sampled(retiled).total_ns
        times_ns *= self.now.total_ns / times_ns[0]
        labels = (assumption.label for assumption in self.assumptions)
        return dict(zip(labels, times_ns.tolist(), strict=True))

    def _machine(self, *, retile: bool, **what_ifs: Any) -> ServerMachine:
        inputs = self.setup.inputs(**what_ifs)
        server = {name: x for name, x in inputs.items() if name not in (*PER_GEMM, *TILING)}
        if retile:
            return ServerMachine.of(**server)
        tiling = {name: inputs[name] for name in TILING}
        if self.setup.auto_tiling:
            # Any valid tile will do, until `under` puts each row's own in its place.
            step = inputs["hardware"].tile_step
            asked = {name: what_ifs[name] for name in TILING if name in what_ifs}
            tiling = Tiling(step, step)._asdict() | asked
        return ServerMachine.of(**server, **tiling)


def _sample_of(whole: ServerTimes, rows: int) -> Operations:
    """Half are the longest rows. Each of the others takes the time of a group of rows like it.

    The longest alone would miss what moves the many short ones, such as a launch's cost.
    """
    each_ns, repeat = whole.rows.total_ns, whole.operations.repeat
    all_ns = each_ns * repeat
    longest, rest = np.split(np.argsort(-all_ns, kind="stable"), [rows // 2])
    groups = np.array_split(rest[np.argsort(each_ns[rest], kind="stable")], rows - len(longest))
    middles = np.array([group[len(group) // 2] for group in groups])
    group_ns = np.array([all_ns[group].sum() for group in groups])
    taken = whole.operations.take(np.r_[longest, middles])
    return replace(taken, repeat=np.r_[repeat[longest], group_ns / each_ns[middles]])


def workload_of(s: WorkloadSettings) -> Work:
    own = {each.name: getattr(s, each.name) for each in fields(WorkloadSettings)}
    # Neither of these changes the work.
    own |= {name: getattr(WorkloadSettings, name) for name in ("step_budget_ms", "keep_tiling")}
    return _workload(WorkloadSettings(**own))


def gemm_of(setup: Setup) -> Gemm:
    """The setup's own GEMM, as a row of a table."""
    return Gemm(
        name="GEMM",
        m=setup.m,
        k=setup.k,
        n=setup.n,
        count=setup.count,
        type_a=setup.type_a,
        type_b=setup.type_b,
        op_kind=setup.op_kind,
        unmasked_share=setup.unmasked_share,
        b_matrices=0 if setup.b_reused else None,
        b_new_share=setup.b_on_chip,
    )


_one_gemm = lru_cache(maxsize=64)(Work.of_gemm)


@lru_cache(maxsize=16)
def _workload(settings: WorkloadSettings) -> Work:
    return Work(settings.workload, **settings.step)


@lru_cache(maxsize=32)
def _shared(subject: Subject) -> Subject:
    """An equal Subject from an earlier call, if any, so that its cached results are reused."""
    return subject
