"""Who wins a study, and which assumptions would change that."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from majestic.server.assumptions import Verdict, listed

CANNOT_RUN = "✗ cannot run"
TIE = 1.005
"""Speedups closer than this are the same, to the figures that are printed."""


class Ranking(NamedTuple):
    by_assumption: dict[str, dict[str, float]]
    """The speedups of the options that can run, the fastest first. "As set" comes first."""
    scope: str
    """Words to put after a speedup if it leaves out some of the work; otherwise empty."""

    @staticmethod
    def of(rows: pd.DataFrame) -> "Ranking":
        by_assumption = {}
        for label, group in rows.groupby("reading", sort=False):
            able = group.dropna(subset="speedup")
            able = able.sort_values("speedup", ascending=False, kind="stable")
            by_assumption[str(label)] = dict(zip(able.option, able.speedup, strict=True))
        return Ranking(by_assumption, " on the counted work" if "uncounted" in rows else "")

    @property
    def speedups(self) -> dict[str, float]:
        """As set."""
        return next(iter(self.by_assumption.values()))

    @property
    def leaders(self) -> dict[str, list[str]]:
        return {label: _leaders(speedups) for label, speedups in self.by_assumption.items()}

    @property
    def winners(self) -> list[str]:
        return _leaders(self.speedups)

    @property
    def verdict(self) -> Verdict:
        return Verdict({label: self._lead(each) for label, each in self.by_assumption.items()})

    @property
    def upsets(self) -> dict[str, list[str]]:
        """The assumptions that have another winner, largest first, each with its best options."""
        leaders = self.leaders
        return {label: leaders[label] for label in self.verdict.overturned_by}

    def _lead(self, speedups: dict[str, float]) -> float:
        """How far the choice made as set is from losing, given one assumption's speedups."""
        best = max(speedups.values(), default=1.0)
        if not self.winners:
            return TIE / best
        chosen = max(speedups.get(name, 0.0) for name in self.winners)
        # It loses to another option, or else to changing nothing.
        return min(chosen * TIE / best, chosen / TIE)

    @property
    def lead(self) -> str:
        if not self.speedups:
            return "No option can run every job"
        if not self.winners:
            return f"No option gains{self.scope}"
        best = times(self.speedups[self.winners[0]]) + self.scope
        return f"{named(self.winners)} {'wins' if len(self.winners) == 1 else 'tie'} at {best}"

    @property
    def headline(self) -> str:
        if not self.speedups:
            return f"{self.lead}."
        behind = [(name, x) for name, x in self.speedups.items() if name not in self.winners]
        lead = self.lead
        if behind and self.winners:
            lead += f", ahead of {named(behind[0][:1])} at {times(behind[0][1])}"
        return f"{lead}. {self.verdict.sentence()}."

    @property
    def unless(self) -> str:
        if not self.upsets:
            return "No one assumption changes that"
        causes: dict[str, list[str]] = {}
        for label, leaders in self.upsets.items():
            outcome = f"{named(leaders)} would win" if leaders else "no option would gain"
            causes.setdefault(outcome, []).append(label)
        ways = [f"{listed(labels, 'or')}, {outcome}" for outcome, labels in causes.items()]
        return "With " + "; with ".join(ways)


def _leaders(speedups: dict[str, float]) -> list[str]:
    """The best option and those that tie with it; none where none gains."""
    best = max(speedups.values(), default=0.0)
    return [name for name, x in speedups.items() if x > TIE and x * TIE >= best]


def times(speedup: float) -> str:
    if math.isnan(speedup):
        return CANNOT_RUN
    return f"{speedup:,.2f}×" if speedup >= 0.1 else f"{speedup:.2g}×"


def verdict(rows: pd.DataFrame) -> str:
    """Of the rows of `compare`: who wins, by how much, and what would change it."""
    ranking = Ranking.of(rows)
    return f"{ranking.headline} {ranking.unless}." if ranking.upsets else ranking.headline


def named(options: Iterable[str]) -> str:
    names = [f"“{name[:39]}…”" if len(name) > 40 else f"“{name}”" for name in options]
    return listed(names if len(names) <= 3 else [*names[:2], f"{len(names) - 2} others"], "and")
