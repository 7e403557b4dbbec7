"""The user's own files in a scenario: which are shared with it, and how to remove one."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from majestic.core.settings import Document
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Action

DOCUMENTS = {name: s for name, s in SETTINGS.items() if isinstance(s, Document)}


class Holding(NamedTuple):
    path: tuple[str, ...]
    """The scenario's setting that holds it, and then each setting within that one."""
    document: Any

    def __str__(self) -> str:
        labels = " › ".join(DOCUMENTS[name].label for name in self.path)
        return f"{labels}: {DOCUMENTS[self.path[-1]].describe(self.document)}"


def put_aside(scenario: Scenario) -> dict[str, Any]:
    """The files that were loaded and are not in use. The session keeps them; no link does."""
    loaded = {name: file for name in DOCUMENTS if (file := scenario.own(name)) is not None}
    return {name: file for name, file in loaded.items() if not DOCUMENTS[name].in_use(scenario)}


def in_use(scenario: Scenario) -> Scenario:
    aside = put_aside(scenario)
    return scenario.changed(**dict.fromkeys(aside)) if aside else scenario


def holdings(scenario: Scenario) -> list[Holding]:
    """Every document in the scenario, including those nested in others."""
    return [x for name in DOCUMENTS for x in _within((name,), scenario.own(name))]


def _within(path: tuple[str, ...], document: Any) -> Iterator[Holding]:
    if document is None:
        return
    yield Holding(path, document)
    for name, value in DOCUMENTS[path[-1]].inner(document):
        if name in DOCUMENTS:
            yield from _within((*path, name), value)


def removal(scenario: Scenario, holding: Holding, label: str = "Remove") -> Action:
    """Removes the document wherever it is nested. The label names any other document affected."""
    documents: dict[str, Any] = {}
    for found in holdings(scenario):
        if found.document == holding.document:
            name, *deeper = found.path
            rest = DOCUMENTS[name].less(scenario.own(name), found.document) if deeper else None
            documents[name] = rest
    gone = [name for name, rest in documents.items() if rest is None]
    documents |= {DOCUMENTS[name].partner: None for name in gone if DOCUMENTS[name].partner}
    changes = dict(documents)
    for name in gone:
        changes |= DOCUMENTS[name].on_removal(scenario)
    # Removing a fit restores earlier settings, which must not bring this same document back.
    changes |= {name: None for name, value in changes.items() if value == holding.document}
    own = (holding.path[0], DOCUMENTS[holding.path[0]].partner)
    others = [
        f"{'from' if rest else 'with'} the {DOCUMENTS[name].label.lower()}"
        for name, rest in documents.items()
        if name not in own
        and DOCUMENTS[name].partner not in [*documents][: [*documents].index(name)]
    ]
    return Action(", ".join([label, " and ".join(others)]) if others else label, changes)


def without_orphans(scenario: Scenario, asked: Collection[str]) -> Scenario:
    """Remove the partner of each document in `asked` that could not be loaded."""
    lost = (name for name in asked if name in DOCUMENTS and scenario.own(name) is None)
    orphans = dict.fromkeys(filter(None, (DOCUMENTS[name].partner for name in lost)))
    return scenario.changed(**orphans) if orphans else scenario
