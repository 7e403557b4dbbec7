"""A scenario as a readable, versioned JSON file, and back."""

import json

from majestic.core.checks import InputError, shown
from majestic.core.files import Source, parse_json_object, read_text
from majestic.kit.links import migrations
from majestic.kit.links.documents import without_orphans
from majestic.kit.links.link import Opened
from majestic.kit.scenario import FORMAT_VERSION, SETTINGS, Scenario

FORMAT = "majestic-scenario"


def to_file_text(scenario: Scenario) -> str:
    """Every setting, defaults too, so that the file shows what there is to edit."""
    values = {name: setting.to_json(scenario.own(name)) for name, setting in SETTINGS.items()}
    content = {"format": FORMAT, "version": FORMAT_VERSION, "scenario": values}
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def from_file(source: Source) -> Opened:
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
    given = content["scenario"]
    scenario, problems = Scenario().with_valid(migrations.migrated(given, content["version"]))
    scenario = without_orphans(scenario, [name for name in given if given[name] is not None])
    strays = sorted(content.keys() - {"format", "version", "scenario"})
    return Opened(scenario, problems + [f'{shown(key)} is outside "scenario"' for key in strays])
