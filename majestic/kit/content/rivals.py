"""What a screen owes its reader wherever it puts a comparison chip beside Majestic."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import pandas as pd

from majestic import gpu
from majestic.core.lazy import cached_property
from majestic.core.units import duration, sig, size
from majestic.gpu.notes import FP8_CAVEAT
from majestic.kit.charts.chart import RIVALS
from majestic.kit.content import wording
from majestic.kit.scenario import Scenario
from majestic.kit.settings import CUSTOM_CHIP
from majestic.kit.view import Metric, Table

MODELLED_CAVEAT = "Calibrated GPU times include real losses, which flatters Majestic"

_MOST_METRICS = 4


@dataclass(frozen=True)
class Standing:
    """One subject on Majestic and on each chip. No ratio is taken where either cannot run it."""

    setup: Scenario
    subject: str
    total_ns: float
    fault: str
    """Why Majestic cannot run it, such as "overflows SRAM"; empty if it can."""
    needed_bytes: float
    dtypes: Sequence[str]
    """The types in which a chip would compute it."""
    times: Sequence[Mapping[Any, Any]]
    """A row for each chip and basis, with `chip`, `basis`, `total_ns`, `low_ns` and `high_ns`."""
    is_workload: bool = False
    is_whole: bool = True
    """False where some of the work could not be counted, so that every time is a lower bound."""

    @cached_property
    def chips(self) -> list[gpu.Chip]:
        return [self.setup.chip(key) for key in self.setup.chips]

    @cached_property
    def every_basis(self) -> list[SimpleNamespace]:
        """Each of `times`, with `chips_needed` and `ratio`."""
        needed = {chip.name: chips_needed(chip, self.needed_bytes) for chip in self.chips}
        rows = [SimpleNamespace(**row, chips_needed=needed[row["chip"]]) for row in self.times]
        for row in rows:
            is_compared = row.chips_needed == 1 and not self.fault and self.is_whole
            row.ratio = row.total_ns / self.total_ns if is_compared else math.nan
        return rows

    @cached_property
    def rows(self) -> list[SimpleNamespace]:
        """One for each chip. Its calibrated row comes last, and takes its ideal one's place."""
        wanted = ("ideal", self.setup.gpu_basis)
        return list({row.chip: row for row in self.every_basis if row.basis in wanted}.values())

    @property
    def fastest(self) -> SimpleNamespace | None:
        """The row of the fastest chip that can hold it alone."""
        able = (row for row in self.rows if row.chips_needed == 1)
        return min(able, key=lambda row: row.total_ns, default=None)

    @property
    def winner(self) -> str:
        """The fastest machine's name; empty where no ratio is taken."""
        if not (best := self.fastest) or math.isnan(best.ratio):
            return ""
        return "Majestic" if best.ratio >= 1 else str(best.chip)

    @property
    def caveat(self) -> list[str]:
        return [f"{MODELLED_CAVEAT}."] * any(row.basis == "calibrated" for row in self.rows)

    @property
    def every_caveat(self) -> list[str]:
        return [*self.caveat, *caveats(self.chips, *self.dtypes, widens=self.is_workload)]

    @property
    def name(self) -> str:
        return f"Majestic, {wording.aius(self.setup)}"

    @property
    def verdict(self) -> str:
        time = f"{duration(self.total_ns)} on {wording.aius(self.setup)}"
        if self.fault:
            return f"{self.subject} would take {time}, but {self.fault}, so it is not compared."
        if not self.is_whole:
            return f"{self.subject} takes at least {time}; with work uncounted, no ratio is taken."
        start = f"{self.subject} takes {time}"
        if not (best := self.fastest):
            small = f"; no chosen chip can hold its {size(self.needed_bytes)} alone"
            return f"{start}{small if self.rows else ''}."
        return f"{start}: {wording.than(best.ratio)} one {best.basis} {best.chip}."

    def metrics(self) -> list[Metric]:
        note = "✗ not runnable" if self.fault else wording.overlap(self.setup)
        own = wording.time_metric(self.setup, self.name, self.total_ns, note)
        timed = {row.chip: _metric(row) for row in self.rows}
        chips = (timed.get(x.name) or Metric(x.name, "✗ lacks the type") for x in self.chips)
        return [own, *list(chips)[:_MOST_METRICS]]

    def table(
        self, name: str, title: str, more: Mapping[str, Sequence[str]], **own_data: object
    ) -> Table:
        """`more` has further columns, each with Majestic's cell first."""
        rows = [[self.name, "model", duration(self.total_ns), "", ""]]
        rows += [
            [row.chip, row.basis, duration(row.total_ns), band(row), self._ratio(row)]
            for row in self.rows
        ]
        headers = ["", "Basis", "Time", "Band", "Majestic is", *more]
        cells = [[*row, *others] for row, *others in zip(rows, *more.values(), strict=True)]

        def data() -> pd.DataFrame:
            own = {"chip": self.name, "basis": "model", "total_ns": self.total_ns, **own_data}
            return pd.DataFrame([own, *map(vars, self.every_basis)]).assign(subject=self.subject)

        return Table(name, title, headers, cells, data)

    def _ratio(self, row: Any) -> str:
        if row.chips_needed > 1:
            return f"✗ no ratio: it takes {row.chips_needed:,} of them"
        if not self.is_whole:
            return "✗ no ratio: some work is uncounted"
        return "✗ not runnable" if self.fault else wording.ratio(row.ratio)


def _metric(row: SimpleNamespace) -> Metric:
    if row.chips_needed > 1:
        return Metric(row.chip, "✗ too small", f"it takes {row.chips_needed:,} of them")
    return Metric(row.chip, duration(row.total_ns), row.basis)


def chips_needed(chip: gpu.Chip, needed_bytes: float) -> int:
    """How many it takes to hold these bytes; one if the chip's memory is unknown."""
    return max(1, math.ceil(needed_bytes / (chip.memory_bytes or math.inf)))


def caveats(chips: Sequence[gpu.Chip], *dtypes: str, widens: bool = False) -> list[str]:
    """One paragraph, or none. Where a chip lacks one of `dtypes`, a workload `widens` it."""
    said = [
        f"{chip.name} has no {dtype}, so it "
        f"{'computes in BF16' if widens and 'BF16' in chip.dtypes else 'is left out'}."
        for chip in chips
        for dtype in dtypes
        if dtype not in chip.dtypes
    ]
    said += [
        f"{chip.name} in {fit.dtype} is calibrated by a preset's fit."
        for chip in chips
        if chip not in gpu.chips().values()
        for fit in chip.fits
        if fit.dtype in dtypes and fit.shipped
    ]
    if any(chip.fits if widens else "calibrated" in bases(chip, *dtypes) for chip in chips):
        said += [FP8_CAVEAT] if {"FP8", "NVFP4"} & {*dtypes} else []
    return [" ".join(said)] if said else []


def color(chip: gpu.Chip) -> str:
    """A chip keeps its colour on every screen; the user's own has the last."""
    names = [preset.name for preset in gpu.chips().values()]
    return RIVALS[names.index(chip.name) % (len(RIVALS) - 1) if chip.name in names else -1]


def footnote(*dtypes: str) -> str:
    quantised = [dtype for dtype in ("FP8", "NVFP4") if dtype in dtypes]
    return MODELLED_CAVEAT + (f"; its {quantised[0]} includes quantising A" if quantised else "")


def band(row: Any) -> str:
    """The range from a row's `low_ns` to its `high_ns`; empty if they are equal."""
    return f"{duration(row.low_ns)} to {duration(row.high_ns)}" if row.low_ns < row.high_ns else ""


def figures_tables(s: Scenario) -> list[Table]:
    return [_figures_table(s, key) for key in s.chips]


def _figures_table(s: Scenario, key: str) -> Table:
    chip = s.chip(key)
    if key == CUSTOM_CHIP:
        stated = chip.model_dump(exclude={"name", "fits"}, exclude_none=True)
        rows = [[name, f"{value:,.10g}", "yours", "Your chip"] for name, value in stated.items()]
    else:
        rows = [
            [f.label, f"{_figure(f.value, f.status)} {f.unit}".strip(), f.status, f.source]
            for f in gpu.figures(key)
        ]
    headers = ["Figure", "Value", "Status", "Source"]
    return Table(f"figures-{key}", f"{chip.name}: its figures", headers, rows)


def _figure(value: float | str, status: str) -> str:
    if isinstance(value, str):
        return value
    return sig(value) if status == "derived" else f"{value:,.10g}"


def bases(chip: gpu.Chip, *dtypes: str) -> list[str]:
    """Which of "ideal" and "calibrated" can time this chip in all of these types."""
    offered = {"ideal": chip.dtypes, "calibrated": chip.calibrated_dtypes}
    return [basis for basis, known in offered.items() if set(dtypes) <= set(known)]


def basis_of(chip: gpu.Chip, dtype: str, wanted: str) -> str:
    """A chip with no fit is shown on the ideal basis. Empty if it lacks the type."""
    offered = bases(chip, dtype)
    return wanted if wanted in offered else "ideal" if offered else ""
