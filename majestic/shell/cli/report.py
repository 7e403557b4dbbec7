"""`majestic report`."""

import os
import re
from functools import partial
from pathlib import Path

import click

from majestic.core.checks import option
from majestic.core.files import write_output
from majestic.kit.catalogue import SCREENS
from majestic.kit.cli.options import strictly
from majestic.kit.cli.output import echo
from majestic.kit.links.file import from_file
from majestic.kit.links.link import LOCAL_APP, address_of, from_link, to_link
from majestic.kit.view import Screen
from majestic.shell.report import Pack, to_pptx
from majestic.shell.report.figures import write_figures
from majestic.shell.report.pack import screen_of


@click.command()
@click.argument("source", metavar="LINK|SCENARIO_FILE")
@click.option(
    "-o",
    "--output",
    default="review.html",
    show_default=True,
    metavar="FILE",
    help="PowerPoint if it ends in .pptx, or else HTML.",
)
@click.option("--title", default=Pack.title, show_default=True)
@click.option("--note", default="", help="Your own words, under the decision.")
@click.option(
    "--screens",
    metavar="LIST",
    help=f"Whole screens, of {', '.join(SCREENS)}; or all. [default: the link's open tab alone]",
)
@click.option("--figures", metavar="DIR", help="Also write each chart as a slide-sized image.")
@click.option(
    "--format",
    "image_format",
    type=click.Choice(["png", "svg"], case_sensitive=False),
    default="png",
    show_default=True,
)
@click.option("--print-link", is_flag=True, help="Also print the link to this in the app.")
def report(
    source: str,
    output: str,
    title: str,
    note: str,
    screens: str | None,
    figures: str | None,
    image_format: str,
    print_link: bool,
) -> None:
    """Write a review pack: the answer in view, as one HTML file or as PowerPoint."""
    is_link = "://" in source or ("=" in source and not os.path.lexists(source))
    scenario = strictly(from_link(source) if is_link else from_file(source))
    base_url, screen = LOCAL_APP, screen_of(scenario)
    # Neither a file nor a query alone names a screen.
    if is_link and "/" in re.split("[?=]", source)[0]:
        base_url, route = address_of(source, list(SCREENS))
        screen = next(x for x in SCREENS.values() if route in (x.route, x.name))
        if route and screen.subject:
            scenario = scenario.changed(subject=screen.subject)
    pack = Pack(
        scenario,
        _screens(screens, screen),
        title=title,
        note=note,
        base_url=base_url,
        asked_on=screen.name,
        one_tab=screens is None,
    )
    write_output(output, to_pptx(pack) if output.lower().endswith(".pptx") else pack.html())
    # With `-o -` the pack has stdout to itself.
    say = partial(echo, err=output == "-")
    say(f"Wrote {output}")
    if figures:
        paths = write_figures(pack.charts, Path(figures), image_format)
        say(f"Wrote {len(paths)} figures to {figures}")
    if print_link:
        say(to_link(scenario, screen.route, base_url))


def _screens(listed: str | None, asked_on: Screen) -> tuple[str, ...]:
    if listed is None:
        return (asked_on.name,)
    if listed.strip().lower() == "all":
        return tuple(SCREENS)
    return tuple(option("--screens", name, list(SCREENS)) for name in listed.split(","))
