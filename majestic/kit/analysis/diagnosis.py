"""The one diagnosis: the floor under a time, the gap to it, and the change that closes most of it.

All of it is found by asking the model. A loss is worth what removing it would win, so 99% padding
over a memory floor may cost little.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from majestic.core.checks import Floats
from majestic.core.dtypes import BYTES
from majestic.core.lazy import cached_property
from majestic.core.settings import limits_of, settings_of
from majestic.core.units import at_least
from majestic.kit.analysis.subject import MOST_RETILED_ROWS, Subject
from majestic.server.equations import TERMS
from majestic.server.result import design_of, tiling_at
from majestic.server.search import WorkLimitError
from majestic.server.setup import FIXED_COSTS, Setup
from majestic.workload.server_times import ServerTimes

WORTHWHILE = 1.1
"""A change is offered where it gains more than this."""

_AS_GOOD = 1.02
"""A change within this factor of the best one is as good."""
_NEAR_THE_FLOOR = 2
"""Within this factor, the floor is most of the time."""


class Schedule(NamedTuple):
    times: ServerTimes
    """Of the rows that were tried."""
    total_ns: float
    changes: dict[str, Any]
    """The settings that give the scenario this schedule."""


class Remedy(NamedTuple):
    kind: str
    """`tiling`, or the setting that changes."""
    changes: dict[str, Any]
    total_ns: float


class Loss(NamedTuple):
    cause: str
    """`idle`, `padding`, `rate`, the lack of `overlap`, or the name of a term of the time."""
    share: float
    """Of the MINDs, of the work, of the rate, or of the time."""
    without_ns: float
    """The time if this loss alone were removed."""


@dataclass(frozen=True)
class Diagnosis:
    """The floor costs nothing to read. The rest needs searches, so each is made on first use."""

    subject: Subject

    @property
    def total_ns(self) -> float:
        return float(self.subject.now.total_ns)

    @property
    def floor_ns(self) -> float:
        return float(self.subject.now.floor_ns)

    @property
    def floor(self) -> str:
        """What sets it: compute or memory."""
        return str(self.subject.now.floor)

    @property
    def gap(self) -> float | None:
        """The time over its floor. None where that time cannot be had, or is only a bound."""
        now = self.subject.now
        return self.total_ns / self.floor_ns if now.runs and not now.is_lower_bound else None

    @property
    def has_one_floor(self) -> bool:
        """False where a real part of the floor is in rows that have the other kind."""
        now = self.subject.now
        alike_ns = now.summed(now.row_floors.floor_ns * (now.row_floors.floor == self.floor))
        return bool(alike_ns > 0.95 * self.floor_ns)

    @property
    def only_b_is_read(self) -> bool:
        """Whether A and C stay on chip, so that memory carries nothing but B."""
        design = design_of(self.subject.now.rows)
        off_chip_bytes = design.whole_b_bytes * (1 - design.b_on_chip)
        return bool(np.all(design.memory_bytes <= off_chip_bytes))

    # The gap

    @cached_property
    def losses(self) -> list[Loss]:
        """What lies between the time and its floor, at this tiling. The costliest comes first."""
        now = self.subject.now
        design = design_of(now.rows)

        def wasted(cause: str, useful_share: Floats, *names: str) -> Loss:
            useful = {name: getattr(design, name) * useful_share for name in names}
            lost_ns = now.summed(design.compute_ns * (1 - useful_share))
            share = lost_ns / now.term_ns["compute"]
            return Loss(cause, float(share), float(now.summed(design.given(**useful).total_ns)))

        def waited(cause: str, each_without_ns: Floats) -> Loss:
            without_ns = float(now.summed(each_without_ns))
            return Loss(cause, 1 - without_ns / self.total_ns, without_ns)

        losses = [
            wasted("idle", now.rows.occupancy, "compute_ns", "link_ns", "reduce_ns"),
            wasted("padding", now.rows.tile_fill * now.operations.filled_share, "compute_ns"),
            wasted("rate", now.rows.rate_efficiency, "compute_ns"),
            waited("overlap", design.overlapped_ns),
            # Only the links' part of the transfer: memory's is in the floor.
            waited("transfer", design.given(link_ns=0.0).total_ns),
        ]
        for name, term in TERMS.items():
            if name not in ("compute", "transfer"):
                losses.append(waited(name, design.given(**{term.attribute: 0.0}).total_ns))
        real = [loss for loss in losses if loss.share > 1e-9]
        return sorted(real, key=lambda loss: loss.without_ns)

    @property
    def held_back_by(self) -> Loss | None:
        """The largest loss, where the gap is most of the time, so that the floor does not bind."""
        if self.gap and self.gap > _NEAR_THE_FLOOR and self.losses:
            return self.losses[0]
        return None

    def closes_most(self, total_ns: float) -> bool:
        """Whether this time lies nearer to the floor than to the present one, as a ratio."""
        return total_ns <= math.sqrt(self.total_ns * self.floor_ns)

    @cached_property
    def remedy(self) -> Remedy | None:
        """The change that closes most of the gap, if any is worthwhile. It leaves the floor."""
        setup = self.subject.setup
        changes: list[dict[str, Any]] = [{"overlap": True}, {"edge": "clip"}, {"multicast": True}]
        changes += _scaled(setup, ["bandwidth_gbps"], factor=2)
        changes += _scaled(setup, FIXED_COSTS, factor=0.5)
        remedies = self._tried(changes)
        if remedies and (retiled := self._retiled()):
            # Another schedule asks nothing new of the hardware, so it need not be the fastest.
            if self._best_of([retiled]) and self.closes_most(retiled.total_ns):
                return retiled
            remedies.insert(0, retiled)
        return self._best_of(remedies)

    @cached_property
    def floor_remedy(self) -> Remedy | None:
        """Where the floor is most of the time: the change that wins most by lowering it."""
        setup = self.subject.setup
        if self.total_ns > _NEAR_THE_FLOOR * self.floor_ns:
            return None
        can_narrow = BYTES[setup.type_b] > BYTES["FP8"] and "FP8" in setup.rate_table.types
        if self.subject.kind == "gemm" and can_narrow:
            return self._best_of(self._tried([{"type_b": "FP8"}]))
        if self.floor == "memory":
            return self._best_of(self._tried(_scaled(setup, ["memory_gbps"], factor=2)))
        return None

    def _tried(self, changes: list[dict[str, Any]]) -> list[Remedy]:
        subject = self.subject
        if not changes or len(subject.operations) > MOST_RETILED_ROWS or not subject.now.runs:
            return []
        try:
            times_ns = np.broadcast_to(subject.each(changes).total_ns, len(changes)).tolist()
        except WorkLimitError:  # The answer stands without advice.
            return []
        remedies = []
        for change, total_ns in zip(changes, times_ns, strict=True):
            [setting] = change
            remedies.append(Remedy(kind=setting, changes=change, total_ns=total_ns))
        return remedies

    def _best_of(self, remedies: list[Remedy]) -> Remedy | None:
        """The first of those that are as good as any, so the plainest should come first."""
        worthwhile = [each for each in remedies if self.total_ns > WORTHWHILE * each.total_ns]
        least_ns = min((each.total_ns for each in worthwhile), default=0)
        return next((each for each in worthwhile if each.total_ns <= _AS_GOOD * least_ns), None)

    def _retiled(self) -> Remedy | None:
        vendors, best = self.vendors_schedule, self.best_schedule
        if vendors is None or best is None:
            return None
        if self.subject.setup.allow_split:
            return Remedy("tiling", best.changes, best.total_ns)
        # The user has ruled split-K out, so it must gain much to be offered.
        if vendors.total_ns > WORTHWHILE * best.total_ns:
            return Remedy("allow_split", best.changes, best.total_ns)
        return Remedy("tiling", vendors.changes, vendors.total_ns)

    # Schedules

    @cached_property
    def vendors_schedule(self) -> Schedule | None:
        """The best tiling that does not split K; None where the work cannot run with any."""
        return self._schedule(allow_split=False)

    @cached_property
    def best_schedule(self) -> Schedule | None:
        return self._schedule(allow_split=True)

    @property
    def schedules_are_exact(self) -> bool:
        """False if only a sample of a table's rows was tried."""
        return self.subject.sample is self.subject

    def _schedule(self, *, allow_split: bool) -> Schedule | None:
        subject, setup = self.subject.sample, self.subject.setup
        is_in_use = setup.auto_tiling and setup.allow_split == allow_split
        if setup.auto_tiling and setup.allow_split and not subject.is_split:
            is_in_use = True  # The best of all tilings does not split K, so it is the vendor's too.
        found = subject.now if is_in_use else subject.under(retile=True, allow_split=allow_split)
        if not found.runs:
            return None
        changes: dict[str, Any] = {"allow_split": allow_split}
        if not setup.auto_tiling and subject.kind == "workload":
            changes["keep_tiling"] = False
        elif not setup.auto_tiling:
            changes |= tiling_at(found.rows, 0).changes
        return Schedule(found, float(found.total_ns), changes)


@lru_cache(maxsize=64)
def diagnose(subject: Subject) -> Diagnosis:
    return Diagnosis(subject)


def _scaled(setup: Setup, names: Sequence[str], *, factor: float) -> list[dict[str, Any]]:
    """A change for each figure that is neither zero nor unlimited, rounded so it can be typed."""
    changes = []
    for name in names:
        if 0 < (value := setup.in_force(name)) < math.inf:
            highest = limits_of(settings_of(Setup)[name]).high
            changes.append({name: min(at_least(value * factor), highest)})
    return changes
