"""Who wins a study, and which readings would change that."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

CANNOT_RUN = "✗ cannot run"
TIE = 1.005
"""Speedups closer than this are the same, to the figures that are printed."""


class Ranking(NamedTuple):
    speedups: dict[str, float]
    """Under the reading "as set", for the options that can run: the fastest first."""
    leaders: dict[str, list[str]]
    """By reading: the best option and those that tie with it; none where none gains."""
    scope: str
    """Words to put after a speedup if it leaves out some of the work; otherwise empty."""

    @staticmethod
    def of(rows: pd.DataFrame) -> "Ranking":
        by_reading = {
            str(reading): of_it.dropna(subset="speedup").sort_values(
                "speedup", ascending=False, kind="stable"
            )
            for reading, of_it in rows.groupby("reading", sort=False)
        }
        leaders = {
            reading: list(x.option[(x.speedup > TIE) & (x.speedup * TIE >= x.speedup.max())])
            for reading, x in by_reading.items()
        }
        as_set = next(iter(by_reading.values()))
        scope = " on the counted work" if "uncounted" in rows else ""
        return Ranking(dict(zip(as_set.option, as_set.speedup, strict=True)), leaders, scope)

    @property
    def winners(self) -> list[str]:
        return next(iter(self.leaders.values()))

    @property
    def upsets(self) -> dict[str, list[str]]:
        """The readings that have a different winner, each with its best options."""
        return {
            reading: leaders
            for reading, leaders in self.leaders.items()
            if (leaders or self.winners) and set(leaders).isdisjoint(self.winners)
        }

    @property
    def held(self) -> str:
        return f"{len(self.leaders) - len(self.upsets)} of {len(self.leaders)} assumptions"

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
        return f"{lead}. That holds under {self.held}."

    @property
    def unless(self) -> str:
        if not self.upsets:
            return "No one assumption changes that"
        readings: dict[str, list[str]] = {}
        for reading, leaders in self.upsets.items():
            outcome = f"{named(leaders)} would win" if leaders else "no option would gain"
            readings.setdefault(outcome, []).append(reading)
        ways = [f"with {_listed(names, 'or')}, {outcome}" for outcome, names in readings.items()]
        return f"But {'; '.join(ways)}"


def times(speedup: float) -> str:
    if math.isnan(speedup):
        return CANNOT_RUN
    return f"{speedup:,.2f}×" if speedup >= 0.1 else f"{speedup:.2g}×"


def verdict(rows: pd.DataFrame) -> str:
    """Of the rows of `compare`: who wins, by how much, how often, and what would change it."""
    ranking = Ranking.of(rows)
    return f"{ranking.headline} {ranking.unless}." if ranking.speedups else ranking.headline


def named(options: Iterable[str]) -> str:
    names = [f"“{name[:39]}…”" if len(name) > 40 else f"“{name}”" for name in options]
    return _listed(names if len(names) <= 3 else [*names[:2], f"{len(names) - 2} others"], "and")


def _listed(items: list[str], word: str) -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if items[1:] else items[0]
