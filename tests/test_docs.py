"""The manual is true: its examples run, and each name, link and path in it exists."""

import ast
import inspect
import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import accelerator_calculator
import majestic
from majestic.kit.catalogue import SCREENS
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.server.parts import PARTS
from majestic.shell.cli import main
from tests.conftest import ROOT

TEXTS = {
    path: path.read_text("utf-8")
    for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))
}
NOT_THE_MANUAL = ("architecture.md", "streamlit.md", "validation.md", "CHANGELOG.md")
PAGES = {path.name: text for path, text in TEXTS.items() if path.name not in NOT_THE_MANUAL}
MANUAL = "\n".join(PAGES.values())
OTHERS_WORDS = {
    "python3",
    "allowedHosts",
    "cutlass_profiler",
    "moe_layer_freq",
    "repaet",
    "rise",
    "cutlass_scaled_mm",
}
BUILT_FROM_PARTS = {
    *("dw", "f16_r", "measured_ms", "measured_us", "median_ns", "n_layers", "pad_h"),
    *("past_sequence_length", "weight_dtype"),
}
"""Headers and keys that a reader knows by a rule, and so are in no string of the source."""
QUOTED = {
    "README.md": ("20 µs", "8.58 ms", "11.8"),
    "verdicts.md": ("22.2 µs",),
    "configs.md": ("443 µs", "236 MiB"),
    "graphs-and-traces.md": ("13 rows", "6.01 µs", "13 rows", "21.5 µs"),
    "tables.md": ("140 µs", "65.5%"),
}
"""Figures that a page gives for its commands."""
MODULES = [majestic, *filter(inspect.ismodule, (getattr(majestic, n) for n in majestic.__all__))]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def commands(text):
    """Less those that serve the app or start a browser, which tests/browser runs."""
    lines = "".join(blocks(text, "sh")).replace("\\\n", " ")
    found = re.findall(r"^majestic (?!app\b)(?!.*--figures)(.*)", lines, re.M)
    return [shlex.split(re.sub(r" > \S+", "", line), comments=True) for line in found]


def run(arguments):
    done = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert done.exit_code == 0, (arguments, done.output)
    return done.stdout


@pytest.fixture
def readers_files(tmp_path, monkeypatch):
    """The files that the examples take the reader to have."""
    monkeypatch.chdir(tmp_path)
    for name, language, mark in (
        ("rates.csv", "csv", "k,bf16"),
        ("layers.csv", "csv", "name,m,k,n"),
        ("scenario.json", "json", "format"),
    ):
        Path(name).write_text(next(b for b in blocks(MANUAL, language) if mark in b), "utf-8")
    shutil.copytree(ROOT / "tests/workload/files", "tests/workload/files")
    config = {"model_type": "gpt2", "n_embd": 768, "n_layer": 12, "n_head": 12, "vocab_size": 50257}
    Path("config.json").write_text(json.dumps(config))
    shapes = [
        (m, k, n)
        for m in (1, 16, 64, 256, 512, 1024, 4096)
        for k in (256, 512, 1024)
        for n in (512, 4096)
    ]
    rows = pd.DataFrame(shapes, columns=["m", "k", "n"])
    rows.assign(time_ns=majestic.estimate(**rows).total_ns).to_csv("timings.csv", index=False)
    on_gpu = majestic.gpu.estimate(**rows, chip="h100_sxm").total_ns
    rows.assign(time_ns=on_gpu).to_csv("times.csv", index=False)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if "```" in text])
def test_the_examples_run(page, readers_files):
    names = {}
    for code in blocks(PAGES[page], "python"):
        exec(code, names)
    printed = " ".join(" ".join(map(run, commands(PAGES[page]))).split())
    for figure in QUOTED.get(page, ()):
        assert figure in PAGES[page] and figure in printed, figure


def test_examples_are_found():
    assert len(blocks(MANUAL, "python")) >= 8 and len(commands(MANUAL)) >= 12


def test_every_documented_flag_exists():
    ours = {f for c in main.commands.values() for p in c.params for f in p.opts + p.secondary_opts}
    for script in (ROOT / "accelerator_calculator.py", *(ROOT / "scripts").glob("*.py")):
        ours |= set(re.findall(r'"(--[\w-]+)"', script.read_text("utf-8")))
    ours |= {f"--{name}" for name in inspect.signature(accelerator_calculator.compute).parameters}
    documented = set(re.findall(r"(?<=[ `\[])--[A-Za-z][\w-]*(?![\w.-]*\.\w)", MANUAL))
    assert len(documented) > 50
    assert sorted(documented - ours - {"--help"}) == []


def test_every_documented_route_and_command_exists():
    routes = set(re.findall(r"`/(\w*)[`?]", MANUAL))
    assert routes == {screen.route for screen in SCREENS.values()}
    assert set(re.findall(r"(?:^|`)majestic ([a-z]+)", MANUAL, re.M)) <= set(main.commands)


def members(thing):
    """Its attributes and arguments, and those of its methods."""
    names = set()
    if inspect.isclass(thing):
        names |= {name for base in thing.__mro__ for name in inspect.get_annotations(base)}
        names |= set(dir(thing))
    methods = [method for _, method in inspect.getmembers(thing, inspect.isroutine)]
    for function in (thing, *methods):
        if getattr(function, "__module__", None) and callable(function):
            try:
                names |= set(inspect.signature(function).parameters)
            except ValueError:
                continue
    return names


def public_names():
    names = {*dir(accelerator_calculator), *PARTS}
    for module in MODULES:
        names |= set(module.__all__)
        names.update(*(members(getattr(module, name)) for name in module.__all__))
    for name, setting in SETTINGS.items():
        names |= {name, *getattr(setting, "options", ())}
    for screen in SCREENS.values():
        names |= {panel.key for panel in screen.view(Scenario()).panels}
    for line in (
        "gemm",
        "tune",
        "compare",
        "workload gpt2",
        "serving gpt2",
        "array",
        "link",
        "study",
    ):
        names |= set(re.findall(r'"(\w+)"', run([*line.split(), "--json"])))
    return names | set(majestic.workload.estimate("gpt2"))


def strings_in(node):
    found = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return {value for value in found if isinstance(value, str)}


def keys_and_values(data):
    if isinstance(data, dict):
        return set(data).union(*map(keys_and_values, data.values()))
    if isinstance(data, list):
        return set().union(*map(keys_and_values, data))
    return {data}


def names_in_files():
    """Columns and keys that readers look for and writers give. No word of a sentence is one."""
    package, names = ROOT / "majestic", set()
    for path in package.rglob("*.toml"):
        names |= keys_and_values(tomllib.loads(path.read_text("utf-8")))
    for path in (ROOT / "accelerator_calculator.py", *package.rglob("*.py")):
        module = ast.parse(path.read_text("utf-8"))
        names |= {text for text in strings_in(module) if text.isidentifier()}
        if {"core", "importers"} & set(path.relative_to(ROOT).parts):
            names |= listed_spellings(module)
    return names


def listed_spellings(module):
    """A reader's constants also list names in one string: "mm bmm _int_mm", or "calls|launches"."""
    constants = [node for node in module.body if isinstance(node, ast.Assign | ast.AnnAssign)]
    texts = set().union(*map(strings_in, constants))
    lists = [text for text in texts if "|" in text or "_" in text or "::" in text]
    return {
        word
        for text in lists
        if not re.search(r"[,.;] ", text)
        for word in re.findall(r"\w+", text)
    }


@pytest.fixture(scope="module")
def known_names():
    return public_names() | names_in_files() | {*main.commands, *OTHERS_WORDS, *BUILT_FROM_PARTS}


def test_every_documented_name_exists(known_names):
    documented = set(re.findall(r"`([a-z]\w+|[A-Z][a-z]\w+(?=\())(?:\([^`]*\))?`", MANUAL))
    assert len(documented) > 300
    assert sorted(documented - known_names) == []


def test_a_word_of_a_message_does_not_pass_for_a_name(known_names):
    assert not known_names & {"damaged", "disclosed", "must", "the", "waiting"}


def test_every_documented_path_exists():
    modules = {module.__name__.rpartition(".")[2]: module for module in MODULES}
    paths = re.findall(rf"`(?:majestic\.)?({'|'.join(modules)})\.(?!md|json|csv)(\w+)", MANUAL)
    assert len(paths) > 10
    assert [path for path in paths if not hasattr(modules[path[0]], path[1])] == []


def anchors(text):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", re.sub(r"^```.*?^```", "", text, flags=re.S | re.M), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", TEXTS[page]):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def test_every_link_leads_to_a_file_and_a_heading():
    found = [(page.name, *link) for page in TEXTS for link in links(page)]
    assert len(found) > 100
    assert [
        (page, path.name, anchor)
        for page, path, anchor in found
        if not path.exists() or (anchor and anchor not in anchors(path.read_text("utf-8")))
    ] == []


def test_the_readme_lists_every_page():
    listed = {path.name for path, _ in links(ROOT / "README.md")}
    assert {path.name for path in TEXTS} - listed == {"README.md"}


def test_every_file_and_folder_that_a_page_names_exists():
    """A page may leave out the start of a path."""
    folders = (".ci", ".streamlit", "benchmarks", "docs", "majestic", "pages", "scripts", "tests")
    tree = [*ROOT.iterdir(), *(path for name in folders for path in (ROOT / name).rglob("*"))]
    text = "\n".join(TEXTS.values())
    named = set(re.findall(r"`([\w.][\w./]*(?:/|\.py|\.toml|\.txt))`", text))
    named -= {".venv/bin/", "majestic/_app/"}  # Made by installing.
    assert len(named) > 50
    assert sorted(name for name in named if not any(path.match(name) for path in tree)) == []
