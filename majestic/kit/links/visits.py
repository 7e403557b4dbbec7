"""A study's cell or a workload's row is a link to another scenario. Following it is a visit.

The scenario in hand waits, whole, on the screen that was left, and any link back to that screen
leads to it. So nothing is put back. Visits nest: a cell may be a workload, whose rows open too.
"""

from dataclasses import dataclass, field

from majestic.kit.links.documents import DOCUMENTS, removal
from majestic.kit.scenario import Scenario

Trail = tuple[str, ...]
"""The screens on which a scenario waits, the first to be left first. The address holds it."""


@dataclass
class Visits:
    trail: Trail = ()
    waiting: dict[str, Scenario] = field(default_factory=dict)
    """By screen. One outlasts its visit, since Back can lead into that visit again."""

    def leave(self, screen: str, scenario: Scenario) -> Trail:
        """Have the scenario wait on this screen. Gives the trail of the visit that begins."""
        if screen in self.trail:  # The user's own scenario waits there already.
            return (*self.trail_on(screen), screen)
        self.waiting[screen] = scenario
        return (*self.trail, screen)

    def arrive(self, trail: Trail) -> None:
        """A link that someone else sent names screens on which nothing waits."""
        self.trail = tuple(dict.fromkeys(screen for screen in trail if screen in self.waiting))

    def waiting_on(self, screen: str) -> Scenario | None:
        return self.waiting[screen] if screen in self.trail else None

    def trail_on(self, screen: str) -> Trail:
        """What is left of the trail after following a link to this screen."""
        return self.trail[: self.trail.index(screen)] if screen in self.trail else self.trail

    def share_documents(self, before: Scenario, after: Scenario) -> None:
        """A file, fit, baseline or study is the user's work, which must not end with a visit."""
        changed = after.differences(before)
        for name in changed.keys() & DOCUMENTS:
            for screen in self.trail:
                waiting = self.waiting[screen]
                if changed[name] is not None:
                    waiting = waiting.changed(**{name: changed[name]})
                elif waiting.own(name) == before.own(name):
                    waiting = waiting.changed(**removal(waiting, name).changes)
                self.waiting[screen] = waiting
