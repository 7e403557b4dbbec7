"""`majestic report`."""

import os
from functools import partial
from pathlib import Path

import click

from majestic._checks import option
from majestic._files import write_output
from majestic.cli.options import strictly
from majestic.cli.output import echo
from majestic.report import Pack
from majestic.report.figures import write_figures
from majestic.report.pack import usual_screens
from majestic.scenario.file import from_file
from majestic.scenario.link import LOCAL_APP, address_of, from_link, to_link
from majestic.screens.catalogue import SCREENS


@click.command()
@click.argument("source", metavar="LINK|SCENARIO_FILE")
@click.option("-o", "--output", default="review.html", show_default=True, metavar="FILE")
@click.option("--title", default=Pack.title, show_default=True)
@click.option("--note", default="", help="Your own words, under the decision.")
@click.option(
    "--screens",
    metavar="LIST",
    help=f"Of {', '.join(SCREENS)}; or all. [default: those of the subject, and the link's own]",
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
    """Write a review pack: one HTML file that opens offline and prints to PDF."""
    is_link = "://" in source or ("=" in source and not os.path.lexists(source))
    scenario = strictly(from_link(source) if is_link else from_file(source))
    # A file names no screen. A study in it is the question that its author asked.
    base_url, route = LOCAL_APP, "study" if scenario.study else ""
    if is_link:
        base_url, route = address_of(source, list(SCREENS))
    if route and (subject := SCREENS[route].subject):
        scenario = scenario.changed(subject=subject)
    if screens is None:
        chosen = list(usual_screens(scenario, route))
    elif screens.strip().lower() == "all":
        chosen = list(SCREENS)
    else:
        chosen = [option("--screens", name, list(SCREENS)) for name in screens.split(",")]
    pack = Pack(scenario, tuple(chosen), title, note, base_url, route)
    write_output(output, pack.html())
    # With `-o -` the pack has stdout to itself.
    say = partial(echo, err=output == "-")
    say(f"Wrote {output}")
    if figures:
        paths = write_figures(pack.charts, Path(figures), image_format)
        say(f"Wrote {len(paths)} figures to {figures}")
    if print_link:
        say(to_link(scenario, route, base_url))
