"""The work in view on each comparison chip, set against one AIU."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from majestic import gpu
from majestic.core.lazy import cached_property
from majestic.gpu.dtypes import operands
from majestic.kit.analysis.subject import Subject
from majestic.kit.scenario import Scenario
from majestic.server.assumptions import RIVAL_FAST, RIVAL_SLOW, Verdict
from majestic.workload.evaluation import Times, evaluate, lead
from majestic.workload.on_gpu import GpuMachine, GpuRows, compute_types
from majestic.workload.work import Work


def bases(chip: gpu.Chip, *dtypes: str) -> list[str]:
    """Which of "ideal" and "calibrated" can time this chip in all of these types."""
    offered = {"ideal": chip.dtypes, "calibrated": chip.calibrated_dtypes}
    return [basis for basis, known in offered.items() if set(dtypes) <= set(known)]


@dataclass(frozen=True, eq=False)
class Rival:
    """One chip on one basis."""

    subject: Subject
    machine: GpuMachine

    @property
    def chip(self) -> gpu.Chip:
        return self.machine.chip

    @property
    def basis(self) -> str:
        return self.machine.basis

    @cached_property
    def times(self) -> Times[GpuRows]:
        return _on_gpu(self.subject.work, self.machine)

    @property
    def total_ns(self) -> float:
        return float(self.times.total_ns)

    @cached_property
    def low_ns(self) -> float:
        return float(self.times.summed(self._banded_rows.low_ns))

    @cached_property
    def high_ns(self) -> float:
        return float(self.times.summed(self._banded_rows.high_ns))

    @property
    def _banded_rows(self) -> gpu.Estimate | GpuRows:
        """A GEMM that runs alone has a narrower band than one among a model's others."""
        return self.times.rows.plain if _is_bare_gemm(self.subject.work) else self.times.rows

    @property
    def extrapolated_share(self) -> float:
        """The part of its time that is in rows unlike those that the calibration measured."""
        rows = self.times.rows
        return float(self.times.summed(rows.total_ns * rows.extrapolated)) / self.total_ns

    @property
    def chips_needed(self) -> int:
        """How many it takes to hold the work."""
        return max(1, math.ceil(self.times.held_bytes / self.machine.capacity_bytes))

    @cached_property
    def lead(self) -> float:
        """One AIU's over this chip, as set; NaN where no ratio is taken."""
        return float(lead(self.subject.one_aiu.now, over=self.times))

    @cached_property
    def verdict(self) -> Verdict | None:
        if math.isnan(self.lead):
            return None
        aiu = self.subject.one_aiu
        leads = {label: self.total_ns / ns for label, ns in aiu.assumed_ns.items()}
        if self.low_ns < self.high_ns:
            leads[RIVAL_FAST] = self.low_ns / aiu.now.total_ns
            leads[RIVAL_SLOW] = self.high_ns / aiu.now.total_ns
        return Verdict(leads)

    def record(self) -> dict[str, Any]:
        """Its row in a CSV file or in JSON."""
        return {
            "chip": self.chip.name,
            "basis": self.basis,
            "total_ns": self.total_ns,
            "low_ns": self.low_ns,
            "high_ns": self.high_ns,
            "extrapolated_share": self.extrapolated_share,
            "chips_needed": self.chips_needed,
            "ratio": self.lead,
        }

    def json(self) -> dict[str, Any]:
        return self.record() | {"leads": self.verdict.leads if self.verdict else None}


@dataclass(frozen=True)
class Comparison:
    subject: Subject
    chips: tuple[gpu.Chip, ...]
    basis: str
    """The one that is shown, for each chip that has it."""

    @staticmethod
    @lru_cache(maxsize=16)
    def of(s: Scenario, kind: str | None = None) -> "Comparison":
        return Comparison(Subject.of(s, kind), tuple(map(s.chip, s.chips)), s.gpu_basis)

    @cached_property
    def dtypes(self) -> tuple[str, ...]:
        """The types in which a GPU would compute the work."""
        rows = self.subject.now.rows
        pairs = set(zip(rows.type_a.tolist(), rows.type_b.tolist(), strict=True))
        return tuple(sorted({operands(a, b).dtype for a, b in pairs}))

    @property
    def widens(self) -> bool:
        """Whether a chip that lacks a type computes in BF16, as an engine would, or is left out."""
        return not _is_bare_gemm(self.subject.work)

    @cached_property
    def every_basis(self) -> list[Rival]:
        return [
            Rival(self.subject, GpuMachine(chip, basis))
            for chip in self.chips
            for basis in self._bases(chip)
        ]

    @cached_property
    def rivals(self) -> list[Rival]:
        """One for each chip. Its calibrated row comes last, and takes its ideal one's place."""
        shown = (x for x in self.every_basis if x.basis in ("ideal", self.basis))
        return list({rival.chip.name: rival for rival in shown}.values())

    @property
    def fastest(self) -> Rival | None:
        """Of the chips that can hold the work alone."""
        able = (rival for rival in self.rivals if rival.times.runs)
        return min(able, key=lambda rival: rival.total_ns, default=None)

    @property
    def winner(self) -> str:
        """The fastest chip's name; empty where no ratio is taken."""
        if not (best := self.fastest) or math.isnan(best.lead):
            return ""
        return "Majestic" if best.lead >= 1 else best.chip.name

    def _bases(self, chip: gpu.Chip) -> list[str]:
        if not self.widens:
            return bases(chip, *self.dtypes)
        if not compute_types(chip, self.subject.operations) <= set(chip.dtypes):
            return []
        return ["ideal", "calibrated"] if chip.fits else ["ideal"]


def _is_bare_gemm(work: Work) -> bool:
    """Whether it is what a benchmark times: one plain GEMM, alone, in its own types."""
    o = work.operations
    return work.in_large_model and bool(
        np.all(o.is_kind("gemm") & (o.unmasked_share == 1) & ~o.b_reused)
    )


@lru_cache(maxsize=64)
def _on_gpu(work: Work, machine: GpuMachine) -> Times[GpuRows]:
    return evaluate(work.operations, machine)
