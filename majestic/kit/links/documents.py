"""The user's own files in a scenario: which are shared with it, and how to remove one."""

from collections.abc import Mapping
from typing import Any

from majestic.core.settings import Document
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Action

DOCUMENTS = {name: s for name, s in SETTINGS.items() if isinstance(s, Document)}


def loaded(scenario: Scenario) -> dict[str, Any]:
    """By setting."""
    return {name: scenario.own(name) for name in DOCUMENTS if scenario.own(name) is not None}


def put_aside(scenario: Scenario) -> dict[str, Any]:
    """The files that were loaded and are not in use. The session keeps them; no link does."""
    files = loaded(scenario).items()
    return {name: file for name, file in files if not DOCUMENTS[name].in_use(scenario)}


def in_use(scenario: Scenario) -> Scenario:
    aside = put_aside(scenario)
    return scenario.changed(**dict.fromkeys(aside)) if aside else scenario


def with_put_aside(scenario: Scenario, aside: Mapping[str, Any]) -> Scenario:
    """With each of these files that would stay out of use in it, and so change nothing."""
    kept = {name: file for name, file in aside.items() if not DOCUMENTS[name].in_use(scenario)}
    kept = {name: file for name, file in kept.items() if scenario.own(name) is None}
    return scenario.changed(**kept) if kept else scenario


def described(scenario: Scenario, name: str) -> str:
    """A document, for a list of what the scenario holds."""
    text = f"{DOCUMENTS[name].label}: {DOCUMENTS[name].display(scenario.own(name))}"
    return f"{text}, under the fit" if name in scenario.under_fit else text


def removal(scenario: Scenario, name: str, label: str = "Remove") -> Action:
    """Clears that one value. The label says if something else has the same file for its own."""
    file = DOCUMENTS[name], scenario.own(name)
    for other, document in loaded(scenario).items():
        if file in DOCUMENTS[other].files(document):
            label += f"; the {DOCUMENTS[other].label.lower()} keeps its own"
    return Action(label, {name: None, **DOCUMENTS[name].on_removal(scenario)})
