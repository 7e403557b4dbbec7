"""Two common changes of docs/architecture.md, made in a copy, need only the files it names."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.slow

FIGURE = '    tile_setup_ns: Values = _fixed_cost("Tile set-up", "The fixed cost of each task")\n'
TERM = '''
@term("Set-up", "{link_tasks} × {tile_setup_ns}")
def setup_ns(link_tasks: Floats, tile_setup_ns: Floats) -> Floats:
    """Setting up each task."""
    return link_tasks * tile_setup_ns

'''
USE_THE_FIGURE = """
import json
from click.testing import CliRunner
import majestic
from majestic.kit.catalogue import SCREENS
from majestic.kit.links.link import from_link
from majestic.kit.scenario import Scenario
from majestic.shell.cli import main
from tests.shell import driver

expected_ns = majestic.estimate(256, 256, 256).total_ns + 500
hardware = majestic.Hardware(tile_setup_ns=500)
assert majestic.estimate(256, 256, 256, hardware=hardware).total_ns == expected_ns
done = CliRunner().invoke(main, ["gemm", "--tile-setup-ns", "500", "--json"])
assert json.loads(done.stdout)["total_ns"] == expected_ns
assert from_link("tile_setup_ns=500").scenario.tile_setup_ns == 500

app = driver.opened("hardware")
app.session_state["fold_Schedule"] = True
assert "tile_setup_ns" in driver.sliders(driver.ran(app).sidebar)
for cost_ns in (0, 500):
    chart = SCREENS["hardware"].view(Scenario(tile_setup_ns=cost_ns)).panels[0].build()[0]
    assert "tile set-up" in str(chart.layout).lower(), cost_ns
"""
USE_THE_TERM = """
from majestic import serving
from majestic.kit.catalogue import SCREENS
from majestic.kit.charts.chart import Chart
from majestic.kit.scenario import Scenario

for machine in (serving.Server(), serving.Node("b200_sxm", gpus=8)):
    for timed in (serving.estimate, serving.capacity):
        result = timed("llama-3.1-8b", machine, draft_tokens=0)
        assert result.terms["logging"] > 0
        assert abs(sum(result.terms.values()) / result.tpot_ns - 1) < 1e-6
blocks = SCREENS["serving"].at_once.view(Scenario()).panel("why").build()
chart = next(block for block in blocks if isinstance(block, Chart))
assert "Logging" in [trace.get("name") for trace in chart.traces]
"""


@pytest.fixture
def copy(tmp_path):
    for folder in ("majestic", "pages", ".streamlit"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "tests" / "shell").mkdir(parents=True)
    for file in ("streamlit_app.py", "tests/conftest.py", "tests/shell/driver.py"):
        shutil.copy(ROOT / file, tmp_path / file)
    return tmp_path


def insert(path, text, *, before):
    source = path.read_text("utf-8")
    assert source.count(before) == 1, (path, before)
    path.write_text(source.replace(before, text + before), "utf-8")


def run_in(folder, script):
    environment = os.environ | {"PYTHONPATH": str(folder)}
    subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, check=True)


def test_a_figure_of_the_server_takes_two_files(copy):
    server = copy / "majestic" / "server"
    insert(server / "hardware.py", FIGURE, before="    launch_ns: Values")
    insert(server / "equations" / "time.py", TERM, before="# How the terms combine")
    run_in(copy, USE_THE_FIGURE)


def test_a_term_of_servings_step_takes_three_files(copy):
    serving = copy / "majestic" / "serving"
    for file, value in (
        ("token_time.py", '"Logging"'),
        ("server.py", "50.0 * sampled_tokens(operations)"),
        ("node_layouts.py", "50.0 * self.users"),
    ):
        insert(serving / file, f'"logging": {value}, ', before='"overhead": ')
    run_in(copy, USE_THE_TERM)
