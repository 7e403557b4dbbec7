"""What a screen says, apart from how it is shown. Pages, reports and the terminal all read this."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import pandas as pd

from majestic.core.checks import InputError
from majestic.core.lazy import cached_property
from majestic.kit.charts.chart import Chart
from majestic.kit.scenario import Scenario
from majestic.workload.work import Work


@dataclass(frozen=True)
class Action:
    """A button that changes the scenario, and may lead to another screen."""

    label: str
    changes: Mapping[str, Any]
    route: str | None = None
    """The name of that screen."""
    visit: bool = False
    """Whether it opens a scenario of its own there, and leaves the one in hand alone."""

    @cached_property
    def key(self) -> str:
        """What its button sends. It stays the same for as long as the action does."""
        return hashlib.sha256(ascii(self).encode()).hexdigest()[:16]


class Refusal(InputError):
    """A screen's own refusal, with a way past it that may lead to another screen."""

    def __init__(self, text: str, action: Action) -> None:
        super().__init__(text)
        self.action = action


class Metric(NamedTuple):
    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Notice:
    text: str
    level: Literal["error", "warning", "info"] = "info"
    actions: Sequence[Action] = ()
    printed: bool = True
    """Whether it belongs in a review pack; a prompt to press its button does not."""


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    data: Callable[[], pd.DataFrame] | None = None
    """For download, where there is more to give than the rows as they are worded."""
    actions: Sequence[Action] = ()
    """One for each row, or none."""

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(list(self.rows), columns=list(self.headers))


Part: TypeAlias = str | Notice | Table | Chart
Block: TypeAlias = Part | tuple[Chart, Chart]
"""A paragraph, a notice, a table, a chart, or two charts side by side."""


def flattened(blocks: Iterable[Block]) -> Iterator[Part]:
    for block in blocks:
        yield from block if isinstance(block, tuple) else [block]


def once(blocks: Iterable[Block], seen: set[object] | None = None) -> Iterator[Part]:
    """For tabs set end to end: a part that several show stands only the first time."""
    seen = set() if seen is None else seen
    for part in flattened(blocks):
        identity = (
            (type(part), part.name)
            if isinstance(part, Table | Chart)
            else getattr(part, "text", part)
        )
        if identity not in seen:
            seen.add(identity)
            yield part


@dataclass(frozen=True)
class Panel:
    """A tab, built only when it is open. Its key is in links, so it is a promise."""

    key: str
    label: str
    build: Callable[[], Sequence[Block]]
    printed: bool = True
    """Whether it belongs in a review pack; a player or an editor does not."""


@dataclass(frozen=True)
class View:
    headline: str
    metrics: Sequence[Metric]
    panels: Sequence[Panel]
    method: Sequence[str]
    """Formulas, with this scenario's numbers filled in."""
    notices: Sequence[Notice] = ()
    runnable: bool = True
    """False where the times are those of a tiling that overflows."""
    assumptions: Sequence[Table] = ()
    """What it rests on besides the server's own figures, for the end of a review pack."""

    def panel(self, key: str) -> Panel | None:
        """The tab that a link's key leads to; the first for an empty key."""
        return next((p for p in self.panels if key in ("", p.key)), None)


class Deferred(NamedTuple):
    """Seconds of work that a page does not wait for, nor a frame. Packs and commands do."""

    run: Callable[[Scenario, Callable[[float, float], None]], None]
    """Fills the caches that the whole view reads, and reports the steps done and in all."""
    view_until_done: Callable[[Scenario], View]


@dataclass(frozen=True)
class Screen:
    name: str
    """That of its file in `pages/`."""
    title: str
    group: str
    question: str
    """What it answers, for someone who is looking for the right screen."""
    view: Callable[[Scenario], View]
    subject: str | None = None
    """What work on it is about, gemm or workload, where it can speak of only one."""
    times_majestic: bool = True
    """Whether its figures rest on the rate table and what is assumed of the links."""
    basis_tab: str = ""
    """Its tab on which to change what all times rest on. The line under each answer links to it."""
    asked_by: str = ""
    """The setting that holds all it is asked, where that is neither the GEMM nor the workload."""
    works: Callable[[Scenario], Mapping[str, Work]] | None = None
    """By name, the work that it speaks of, if that is more than the subject in view."""
    prepare: Callable[[Scenario], None] = lambda scenario: None
    """Fills its caches, for work that would pass `MAX_TILINGS`."""
    deferred: Deferred | None = None
    first: Mapping[str, Any] = field(default_factory=dict)
    """The question that it opens on, for a user who came by the bare address and set none of it."""
    inputs: Sequence[str] = ()
    """All the settings that it reads besides the server's, if not those of its subject."""
    appendix: Callable[[Scenario], Sequence[Block]] = lambda scenario: ()
    """What it adds to any review pack of whole screens, even one that leaves it out."""
    what_ifs: Sequence[str] = ()
    """Its own settings that are named in view once changed, and that Reset clears."""
    remedies: Sequence[Action] = ()
    """Changes of its own settings that may get past a refusal."""

    @property
    def at_once(self) -> "Screen":
        """Less what it defers."""
        if self.deferred is None:
            return self
        return replace(self, view=self.deferred.view_until_done, deferred=None)

    @property
    def route(self) -> str:
        return "" if self.name == "single" else self.name
