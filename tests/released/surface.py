"""The public surface as a set of lines, one for each thing that a user's program may rely on."""

import dataclasses
import inspect
import json
import tempfile
from pathlib import Path

from click.testing import CliRunner

import accelerator_calculator
import majestic
from majestic.cli import main
from majestic.scenario import SETTINGS, Scenario
from majestic.screens.catalogue import SCREENS

MODULES = (majestic, majestic.gpu, majestic.workload, majestic.array)
JSON_COMMANDS = (
    "gemm",
    "tune",
    "compare",
    "workload llama-3.1-8b",
    "workload --conv-height 28",
    "array",
    "link",
)
PLAIN = (bool, int, float, str, type(None))


def signature(name, function):
    """A new argument with a default adds lines; any other change takes one away."""
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    yield f"{name} requires {[p.name for p in named if p.default is p.empty]}"
    for position, p in enumerate(parameters):
        yield f"{name} takes {'**' if p.kind is p.VAR_KEYWORD else p.name}"
        if p.kind is p.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {p.name} at {position}"
        if isinstance(p.default, PLAIN):
            yield f"{name} defaults {p.name} to {p.default!r}"


def members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("majestic")]
    declared = {m for base in ours for m in (*vars(base), *inspect.get_annotations(base))}
    for member in declared:
        if not member.startswith(("_", "model_")):
            yield f"{name} has {member}"
            if inspect.isroutine(function := getattr(kind, member, None)) and callable(function):
                yield from signature(f"{name}.{member}", function)
    is_result = kind.__name__ == "Estimate"
    if not is_result and (dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields")):
        yield from signature(name, kind)


def python():
    for module in MODULES:
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if inspect.isclass(thing):
                yield from members(path, thing)
            elif callable(thing):
                yield from signature(path, thing)
    for name, function in inspect.getmembers(accelerator_calculator, inspect.isfunction):
        if function.__module__ == "accelerator_calculator" and not name.startswith("_"):
            yield from signature(f"adapter.{name}", function)


def columns():
    frames = {
        "estimate": majestic.estimate(1, 1, 1).to_frame(),
        "gpu": majestic.gpu.estimate(1, 1, 1, "h100_sxm").to_frame(),
        "bill": majestic.workload.estimate("llama-3.1-8b"),
        "rates": majestic.Hardware().rates.to_frame(),
    }
    for name, frame in frames.items():
        yield from (f"column {name} {column}" for column in frame)
    yield from (f"column sweep {c}" for c in run("sweep --m 1,2").splitlines()[0].split(","))


def run(line):
    done = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def keys(path, content):
    if isinstance(content, dict):
        for key, value in content.items():
            yield f"{path}.{key}"
            yield from keys(f"{path}.{key}", value)
    elif isinstance(content, list):
        for item in content:
            yield from keys(f"{path}[]", item)


def commands():
    for name, command in main.commands.items():
        for parameter in command.params:
            flags = [f for f in (*parameter.opts, *parameter.secondary_opts) if f.startswith("-")]
            yield from (f"command {name} {flag}" for flag in flags or ["ARGUMENT"])
    for line in JSON_COMMANDS:
        yield from keys(f"json {line}: ", json.loads(run(f"{line} --json")))
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "layers.csv")
        table.write_text("name,m,k,n\nx,1,2,3\n")
        yield from keys("json workload FILE: ", json.loads(run(f"workload {table} --json")))


def links():
    yield from (f"link key {name}" for name in SETTINGS)
    for screen in SCREENS.values():
        yield f"route /{screen.route}"
        for panel in screen.view(Scenario()).panels:
            for key in (panel.key, *getattr(panel, "former_keys", ())):
                yield f"tab /{screen.route} {key}"


def surface():
    return {*python(), *columns(), *commands(), *links()}
