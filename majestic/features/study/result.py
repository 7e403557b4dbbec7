"""A timed study, in the forms that its screen and its command both need."""

import numpy as np
import pandas as pd

from majestic.core.lazy import cached_property
from majestic.core.units import counted, percent
from majestic.features.study import answer
from majestic.features.study.answer import StudySetup
from majestic.features.study.entries import changes_as_keys, changes_of
from majestic.kit.content import wording
from majestic.server.assumptions import AS_SET, Assumption
from majestic.study.ranking import Ranking, times

_MIX_LENGTH = 170
"""The most that a slide holds."""


class StudyResult:
    def __init__(self, setup: StudySetup) -> None:
        self.setup = setup
        self.timed = answer.timed(self.setup)
        self.rows = self.timed.frame()
        self.as_set = self.rows[self.rows.reading == AS_SET.label]
        self.ranking = Ranking.of(self.rows)
        self.names = [job.name for job in self.setup.jobs]
        self.changes = [*self.setup.options.values()]

    @cached_property
    def mix(self) -> list[str]:
        return [
            f"{percent(x)} {name}" for x, name in zip(self.timed.shares, self.names, strict=True)
        ]

    @cached_property
    def footnote(self) -> list[str]:
        server, mix = self.setup.server, " + ".join(self.mix)
        if len(mix) > _MIX_LENGTH:
            largest = self.mix[self.timed.shares.argmax()]
            mix = f"A mix of {counted(len(self.mix), 'job')}, led by {largest}"
        scenario, basis, *rest = wording.footnote(server, mix)
        basis += "; GEMM time only, at best tilings"
        return [scenario, basis, *rest]

    def data(self) -> pd.DataFrame:
        """The rows, with what they are about."""
        server = self.setup.server
        scope = server.bandwidth_scope
        scopes = {x.label: x.changes.get("bandwidth_scope", scope) for x in self.timed.assumptions}
        changes = (changes_as_keys(changes_of(option)) for option in self.setup.study.options)
        return self.rows.assign(
            changes=self.rows.option.map(dict(zip(self.timed.options, changes, strict=True))),
            jobs=" + ".join(self.mix),
            today="; ".join([wording.aius(server), *wording.what_ifs(server).values()]),
            bandwidth_scope=self.rows.reading.map(scopes),
        )

    @cached_property
    def worst_upset(self) -> Assumption | None:
        """Of the assumptions that change the winner, the one that does so most."""
        if not (self.ranking.speedups and self.ranking.upsets):
            return None
        label = next(iter(self.ranking.upsets))
        return next(each for each in self.timed.assumptions if each.label == label)


def speedup_range(speedups: np.ndarray) -> str:
    return f"{times(np.nanmin(speedups))} to {times(np.nanmax(speedups))}"
