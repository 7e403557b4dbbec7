"""A scenario as a readable, versioned JSON file, and back."""

import json

from majestic.core.checks import InputError, shown
from majestic.core.files import Source, parse_json_object, read_text
from majestic.kit.links import migrations
from majestic.kit.links.link import Opened
from majestic.kit.scenario import FORMAT_VERSION, KEYS_BY_SCREEN, SETTINGS, Scenario

FORMAT = "majestic-scenario"


def to_file_text(scenario: Scenario) -> str:
    """Every setting, defaults too, so that the file shows what there is to edit."""
    values = {name: setting.to_json(scenario.own(name)) for name, setting in SETTINGS.items()}
    screens = {screen: " ".join(keys) for screen, keys in KEYS_BY_SCREEN.items()}
    content = {"format": FORMAT, "version": FORMAT_VERSION, "scenario": values, "screens": screens}
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def from_file(source: Source, screen: str = "") -> Opened:
    """`screen` is the one that it is opened for, if that is known."""
    content = parse_json_object(read_text(source), "scenario file")
    if content.get("format") != FORMAT or not isinstance(content.get("scenario"), dict):
        raise InputError(
            f'This is not a scenario file: it needs "format": "{FORMAT}" and a "scenario" object'
        )
    if not migrations.is_known(content.get("version")):
        raise InputError(
            f"The scenario file has version {shown(content.get('version'))}, "
            f"and this release reads up to version {FORMAT_VERSION}"
        )
    unread = _keys_of_absent_screens(content.get("screens"))
    given = {name: value for name, value in content["scenario"].items() if name not in unread}
    values = migrations.migrated(given, content["version"], screen)
    scenario, problems = Scenario().with_valid(values)
    strays = sorted(content.keys() - {"format", "version", "scenario", "screens"})
    return Opened(scenario, problems + [f'{shown(key)} is outside "scenario"' for key in strays])


def _keys_of_absent_screens(screens: object) -> set[str]:
    """A file spells out the keys of every screen, of which this build may lack some.

    Those are passed over. Any other unknown key is a slip, and is reported.
    """
    if not isinstance(screens, dict):
        return set()
    absent = (str(keys) for screen, keys in screens.items() if screen not in KEYS_BY_SCREEN)
    return set(" ".join(absent).split()) - SETTINGS.keys()
