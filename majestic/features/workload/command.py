"""`majestic workload`."""

from pathlib import Path
from typing import Any

import click

from majestic.core.checks import InputError, refusal
from majestic.core.files import to_csv, write_output
from majestic.features.workload.view import view
from majestic.kit.analysis import workload as analysis
from majestic.kit.cli.options import Request, as_json, scenario_flags, starting_point
from majestic.kit.cli.output import echo, print_json, print_view, progress_bar
from majestic.kit.content.export import labelled
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.workload_settings import SYMBOLIC_SIZE, renamed, workload_changes
from majestic.server.hardware import HARDWARE
from majestic.server.result import table_label
from majestic.server.tiling import TILING
from majestic.workload import Layers, Model, presets
from majestic.workload.on_server import BLOCK_POINTS
from majestic.workload.timing import SERVER_INPUTS, STEP, resolve
from majestic.workload.totals import tokens_per_s

_CONV = [name for name in SETTINGS if name.startswith("conv_")]
_SERVER = [name for name in SERVER_INPUTS if name != "hardware"]
_FOR_MODELS = ("phase", "batch", "tokens", "logits")


@click.command(epilog=f"Presets: {', '.join(presets())}.")
@click.argument("workload_source", metavar="[FILE|PRESET]", required=False)
@scenario_flags(
    *STEP,
    "step_budget_ms",
    "chips",
    "memory_gib",
    "gpu_basis",
    *_SERVER,
    *TILING,
    "keep_tiling",
    *HARDWARE,
    *_CONV,
)
@click.option("--name", metavar="TEXT", help="What to call a config.json's model.")
@click.option(
    "--dim", "dims", metavar="NAME=SIZE", multiple=True, help="A symbolic size of an ONNX file."
)
@click.option("--csv", "csv_path", metavar="FILE", help="Also write every GEMM to a CSV file.")
@as_json
def workload(
    workload_source: str | None, csv_path: str | None, as_json: bool, **flags: Any
) -> None:
    """Time every GEMM of a preset, a config.json, an ONNX file, a profiler trace or a table.

    For one convolution, give --conv-* flags in place of a file.
    """
    request = Request.of(flags, "workload", **_source(workload_source, flags))
    scenario = request.scenario
    source = scenario.workload
    if scenario.source == "table" and isinstance(source, Layers):
        used = ("batch", "tokens") if workload_source and source.origin == "graph" else ()
        if unused := [n for n in _FOR_MODELS if flags[n] is not None and n not in used]:
            echo(f"A table's sizes are fixed, so --{', --'.join(unused)} is not used.", err=True)
    rows = len(source.gemms) if isinstance(source, Layers) else 0
    with progress_bar(rows, "Tiling", long=rows > BLOCK_POINTS) as bar:
        bill = analysis.bill(
            analysis.WorkloadSetup.of(scenario), lambda done, _: bar.update(done - bar.pos)
        )
    if csv_path:
        write_output(csv_path, to_csv(labelled(bill.frame, scenario)))
    if as_json:
        print_json(request, _content(scenario, bill))
    elif csv_path != "-":
        print_view(request, "workload", "gemms", "gpus")


def _source(argument: str | None, flags: dict[str, Any]) -> dict[str, Any]:
    changes = {"keep_tiling": True} if any(flags[name] for name in TILING) else {}
    typed_conv = any(flags[name] for name in _CONV)
    if argument and typed_conv:
        raise InputError("Give a FILE or PRESET, or --conv-* flags, not both")
    if not (argument or typed_conv or flags["link"] or flags["scenario"]):
        raise InputError(f"Give a FILE, or a PRESET: {', '.join(presets())}")
    if argument:
        return changes | workload_changes(_read(argument, flags), Path(argument).name)
    if flags["name"] or flags["dims"]:
        raise InputError("--name and --dim go with a FILE")
    return changes | {"source": "conv"} if typed_conv else changes


def _read(argument: str, flags: dict[str, Any]) -> Model | Layers:
    given = {name: flags[name] for name in ("batch", "tokens") if flags[name] is not None}
    step, dims = starting_point(flags).changed(**given), {}
    for pair in flags["dims"]:
        name, _, size = pair.rpartition("=")
        if not name:
            raise refusal("--dim", "written as NAME=SIZE", pair)
        dims[name] = SYMBOLIC_SIZE.parse(name, size)
    source = resolve(argument, batch=step.batch, tokens=step.tokens, dims=dims)
    if flags["name"] is None:
        return source
    if not isinstance(source, Model):
        raise InputError("--name is for a model, and this file holds a list of GEMMs")
    return renamed(source, flags["name"])


def _content(s: Scenario, bill: analysis.Bill) -> dict[str, Any]:
    content: dict[str, Any] = {"total_ns": bill.total_ns, "macs": bill.macs}
    content |= {"at_least": bool(bill.uncounted), "uncounted": bill.uncounted}
    if isinstance(bill.source, Model):
        content |= {
            "matmul_params": bill.source.matmul_params,
            "kv_elements_per_token": bill.source.kv_elements_per_token,
            "tokens_per_s": tokens_per_s(bill.total_ns, s.phase, s.batch, s.tokens),
        }
    if "measured_ns" in bill.frame:
        content["measured_ns"] = bill.frame.measured_ns.sum()
    rivals = analysis.rivals(analysis.WorkloadSetup.of(s), [s.chip(key) for key in s.chips])
    return content | {
        **vars(bill.footprint),
        "rate_table": table_label(s.rate_table),
        "notes": [notice.text for notice in view(s).notices],
        "chips": rivals,
        "gemms": bill.frame.to_dict("records"),
    }


COMMANDS = [workload]
