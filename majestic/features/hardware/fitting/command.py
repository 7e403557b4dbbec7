"""`majestic fit`: fit the server model to measured GEMM times, or plan what to measure."""

import sys
from pathlib import Path
from typing import Any

import click

from majestic.core.checks import InputError
from majestic.core.files import to_csv, write_output
from majestic.features.hardware.fitting import view
from majestic.kit.analysis.subject import Subject
from majestic.kit.cli.options import (
    SERVER_SETTINGS,
    Request,
    as_json,
    scenario_flags,
    starting_point,
)
from majestic.kit.cli.output import echo, print_blocks, print_json, progress_bar
from majestic.kit.scenario import SETTINGS
from majestic.kit.workload_settings import workload_changes
from majestic.server.fit import FITTED
from majestic.server.fit.api import Fitted, fit_to, plan_with_timings
from majestic.server.fit.plan import first_plan
from majestic.server.setup import setup_of
from majestic.workload.timing import STEP, resolve

_STEPS = 100
_SERVER = [name for name in SERVER_SETTINGS if name not in ("m", "k", "n")]


@click.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
@scenario_flags(*_SERVER, "subject", *STEP)
@click.option("--plan", metavar="FILE", help="Write the GEMMs to measure next, as CSV to fill in.")
@click.option(
    "--workload",
    "workload_source",
    metavar="FILE|PRESET",
    help="Put this workload's longest GEMMs in the first plan.",
)
@as_json
def fit(
    file: Path | None, plan: str | None, workload_source: str | None, as_json: bool, **flags: Any
) -> None:
    """Fit the server model to GEMM times that you measured.

    FILE has the columns m, k, n and a time that names its unit, such as time_us. A flag holds its
    input fixed, and stands in for an absent column. With no FILE, prints a plan of what to measure.
    It draws on --workload, or on that of a scenario or link whose --subject is workload.
    """
    if file is None:
        _first_plan(flags, workload_source, plan, as_json=as_json)
        return
    if workload_source or any(flags[name] is not None for name in STEP):
        raise InputError("--workload and its flags shape the first plan, so give them with no FILE")
    unsaved = flags | {"save_scenario": None, "print_link": False}
    setup = setup_of(Request.of(unsaved, "hardware").scenario)
    held = [name for name in (*_SERVER, "rates") if flags[name] is not None]
    with progress_bar(_STEPS, "Fitting", long=sys.stderr.isatty()) as bar:
        fitted = fit_to(setup, file, held, lambda share: bar.update(int(_STEPS * share) - bar.pos))
    request = Request.of(flags, "hardware", tab="fit", fit=fitted.record)
    if plan:
        write_output(plan, to_csv(plan_with_timings(fitted.fit)))
    if as_json:
        print_json(request, _content(fitted))
    elif plan != "-":
        _report(fitted, plan, request.link)


def _first_plan(
    flags: dict[str, Any], workload_source: str | None, path: str | None, *, as_json: bool
) -> None:
    step = {name: flags[name] for name in STEP if flags[name] is not None}
    changes = {}
    if workload_source:
        sizes = starting_point(flags).changed(**step)
        source = resolve(workload_source, batch=sizes.batch, tokens=sizes.tokens)
        changes = workload_changes(source, Path(workload_source).name) | {"subject": "workload"}
    request = Request.of(flags, "hardware", **changes)
    scenario = request.scenario
    if scenario.subject == "workload":
        rows = first_plan(scenario, work=Subject.of(scenario).frame)
    elif step:
        raise InputError(f"--{next(iter(step))} is for a workload: name one with --workload")
    else:
        rows = first_plan(scenario)
    if path or not as_json:
        write_output(path or "-", to_csv(rows))
    if as_json:
        print_json(request, {"plan": rows.to_dict("records")})


def _report(fitted: Fitted, plan: str | None, link: str | None) -> None:
    echo(view.verdict(fitted).text)
    print_blocks([*view.evidence(fitted), *view.rates_table(fitted.fit)])
    if next_step := view.next_step(fitted.fit):
        where = f"They head {plan}." if plan else "--plan FILE writes them, above your timings."
        print_blocks([f"{next_step} {where}"])
    print_blocks([link] if link else [])


def _content(fitted: Fitted) -> dict[str, Any]:
    fit = fitted.fit
    inputs = {name: SETTINGS[name].to_json(getattr(fitted.after, name)) for name in FITTED}
    plain = ("drifts", "band", "undecided", "settled", "describes", "notes")
    frames = {"readings": fit.readings, "figures": fit.figures, "plan": fit.plan}
    frames["rows"] = fit.rows.reset_index()
    return {
        "inputs": inputs,
        **{name: getattr(fit, name) for name in plain},
        **{name: frame.to_dict("records") for name, frame in frames.items()},
    }
