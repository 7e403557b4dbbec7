"""`majestic workload`."""

from pathlib import Path
from typing import Any

import click

from majestic.core.checks import InputError, refusal
from majestic.kit.analysis.rivals import Comparison
from majestic.kit.analysis.subject import Subject
from majestic.kit.catalogue import view_of
from majestic.kit.cli.options import Request, as_json, read_as, scenario_flags, starting_point
from majestic.kit.cli.output import (
    echo,
    print_json,
    print_view,
    progress_bar,
    verdict_of,
    write_csv,
)
from majestic.kit.scenario import SETTINGS
from majestic.kit.workload_settings import SYMBOLIC_SIZE, renamed, workload_changes
from majestic.server.hardware import HARDWARE
from majestic.server.result import table_label
from majestic.server.tiling import TILING
from majestic.workload import Layers, Model, presets
from majestic.workload.on_server import BLOCK_POINTS
from majestic.workload.timing import SERVER_INPUTS, STEP, resolve

_CONV = [name for name in SETTINGS if name.startswith("conv_")]
_SERVER = [name for name in SERVER_INPUTS if name != "hardware"]
_FOR_MODELS = ("phase", "batch", "tokens", "logits")


@click.command(epilog=f"Presets: {', '.join(presets())}.")
@click.argument("workload_source", metavar="[FILE|PRESET]", required=False)
@scenario_flags(
    *STEP,
    "step_budget_ms",
    "chips",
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
@click.option(
    "--capture",
    "captures",
    metavar="FILE",
    multiple=True,
    help="A trace of the capture of the CUDA graphs that a trace replays.",
)
@read_as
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
    subject = Subject.of(scenario, "workload")
    rows = len(subject.operations)
    with progress_bar(rows, "Tiling", long=rows > BLOCK_POINTS) as bar:
        subject.prepare(lambda done, _: bar.update(done - bar.pos))
    if csv_path:
        write_csv(request, csv_path, subject.frame)
    if as_json:
        print_json(request, _content(request, subject))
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
    if flags["name"] or flags["dims"] or flags["captures"] or flags["read_as"]:
        raise InputError("--name, --dim, --capture and --read-as go with a FILE")
    return changes | {"source": "conv"} if typed_conv else changes


def _read(argument: str, flags: dict[str, Any]) -> Model | Layers:
    given = {name: flags[name] for name in ("batch", "tokens") if flags[name] is not None}
    step, dims = starting_point(flags).changed(**given), {}
    for pair in flags["dims"]:
        name, _, size = pair.rpartition("=")
        if not name:
            raise refusal("--dim", "written as NAME=SIZE", pair)
        dims[name] = SYMBOLIC_SIZE.parse(name, size)
    source = resolve(
        argument,
        batch=step.batch,
        tokens=step.tokens,
        dims=dims,
        read_as=flags["read_as"],
        captures=flags["captures"],
    )
    if flags["captures"] and isinstance(source, Model):
        raise InputError("--capture goes with a trace, and this is a preset")
    if flags["name"] is None:
        return source
    if not isinstance(source, Model):
        raise InputError("--name is for a model, and this file holds a list of GEMMs")
    return renamed(source, flags["name"])


def _content(request: Request, subject: Subject) -> dict[str, Any]:
    s, work, now = request.scenario, subject.work, subject.now
    content: dict[str, Any] = {
        "total_ns": now.total_ns,
        "macs": sum(subject.operations.macs.tolist()),
        "at_least": now.is_lower_bound,
        "uncounted": work.source.uncounted if isinstance(work.source, Layers) else (),
        **verdict_of(subject),
        "one_aiu_ns": subject.one_aiu.now.total_ns,
    }
    if work.model:
        content["matmul_params"] = work.model.matmul_params
        content["kv_elements_per_token"] = work.model.kv_elements_per_token
        content["tokens_per_s"] = work.tokens_per_s(now.total_ns)
    if "measured_ns" in subject.frame:
        content["measured_ns"] = subject.frame.measured_ns.sum()
    return content | {
        **work.footprint._asdict(),
        "rate_table": table_label(s.rate_table),
        "notes": [notice.text for notice in view_of(request.screen, s).notices],
        "chips": [rival.json() for rival in Comparison.of(s, "workload").every_basis],
        "gemms": subject.frame.to_dict("records"),
    }


COMMANDS = [workload]
