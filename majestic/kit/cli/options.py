"""Flags from the scenario's declarations, and a scenario from those flags."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click

from majestic import gpu
from majestic.core.checks import InputError, printable
from majestic.core.files import write_output
from majestic.core.settings import Choice, Choices, Flag, Number
from majestic.kit.catalogue import SCREENS
from majestic.kit.links.file import from_file, to_file_text
from majestic.kit.links.link import LOCAL_APP, Opened, address_of, from_link, to_link, too_large
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.settings import CUSTOM_CHIP
from majestic.kit.view import Screen
from majestic.server import RateTable
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import INPUTS
from majestic.server.tiling import TILING

Command = TypeVar("Command", bound=Callable[..., Any])

SERVER_SETTINGS = (*INPUTS, "auto_tiling", "allow_split", "memory_gib", *HARDWARE)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
read_as = click.option(
    "--read-as", metavar="TYPE", help="Read a config.json of an unknown model_type as this one."
)


def setting_flag(name: str, flag: str | None = None) -> Callable[[Command], Command]:
    """Values stay text, so that the scenario checks them as it checks a link's."""
    setting, flag = SETTINGS[name], flag or name.replace("_", "-")
    if isinstance(setting, Flag):
        return click.option(f"--{flag}/--no-{flag}", name, default=None, help=f"{setting.help}.")
    metavar = "NUMBER" if isinstance(setting, Number) else "TEXT"
    default = getattr(Scenario(), name)
    facts = [f"default: {setting.none if default is None else setting.to_text(default)}"]
    if isinstance(setting, Choice):
        metavar = "LIST" if isinstance(setting, Choices) else "NAME"
        facts.insert(0, ", ".join(setting.options))
    help = f"{setting.help}. [{'; '.join(filter(None, [setting.unit, *facts]))}]"
    return click.option(f"--{flag}", name, metavar=metavar, help=help)


def scenario_flags(*names: str, **renamed: str) -> Callable[[Command], Command]:
    """A flag for each setting, and those that load, save and link a scenario."""
    decorators: list[Callable[[Any], Any]] = [setting_flag(name) for name in names]
    decorators += [setting_flag(name, flag) for name, flag in renamed.items()]
    if "chips" in names:
        help = "A chip file, compared as the chip custom."
        decorators.append(click.option("--chip-file", metavar="FILE", help=help))
    decorators += [
        click.option(
            "--rates", metavar="FILE", help="Your MACs/cycle table: k and a column a type."
        ),
        click.option("--scenario", metavar="FILE", help="Start from a scenario file."),
        click.option("--link", metavar="URL", help="Start from a link of the app."),
        click.option("--save-scenario", metavar="FILE", help="Write the scenario to a file."),
        click.option("--print-link", is_flag=True, help="Also print the link to this in the app."),
    ]

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def strictly(opened: Opened) -> Scenario:
    """The app skips a bad value with a notice. A script would miss that, so here it is an error."""
    if opened.problems:
        raise InputError("\n".join(opened.problems))
    return opened.scenario


def starting_point(flags: Mapping[str, Any], screen: str = "") -> Scenario:
    if flags["scenario"] and flags["link"]:
        raise InputError("Give --scenario or --link, not both")
    if flags["scenario"]:
        return strictly(from_file(flags["scenario"], screen))
    return strictly(from_link(flags["link"], screen)) if flags["link"] else Scenario()


@dataclass(frozen=True)
class Request:
    """The scenario that a command's flags describe, and what else they ask for."""

    scenario: Scenario
    screen: Screen
    link: str | None

    @staticmethod
    def of(flags: Mapping[str, Any], screen: str, **changes: Any) -> "Request":
        scenario = starting_point(flags, screen)
        given = {name: v for name, v in flags.items() if name in SETTINGS and v is not None}
        if "rates" in given:
            given["rates"] = RateTable.read(flags["rates"], printable(Path(flags["rates"]).name))
        if not given.keys().isdisjoint(TILING):
            given = {"auto_tiling": False} | given
        scenario = scenario.changed(tab="").changed(**(changes | given))
        if flags.get("chip_file"):
            chips = (*scenario.chips, CUSTOM_CHIP)
            scenario = scenario.changed(custom_chip=gpu.load_chip(flags["chip_file"]), chips=chips)
        if flags["save_scenario"]:
            write_output(flags["save_scenario"], to_file_text(scenario), updates=flags["scenario"])
        if not flags["print_link"]:
            return Request(scenario, SCREENS[screen], None)
        if oversize := too_large(scenario):
            click.echo(f"{oversize} (--save-scenario).", err=True)
        base_url, _ = address_of(flags["link"] or LOCAL_APP, list(SCREENS))
        return Request(
            scenario, SCREENS[screen], to_link(scenario, SCREENS[screen].route, base_url)
        )
