"""Deleting a feature's folder, its line in the list and its page leaves a working app."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from majestic.features import FEATURES
from tests.conftest import ROOT

USE_THE_REST = """
from pathlib import Path
from click.testing import CliRunner
import majestic
from majestic.features import FEATURES
from majestic.kit.links.link import from_link
from majestic.kit.ui import work
from majestic.shell.cli import main
from tests.shell import driver

assert Path(majestic.__file__).parent.parent == driver.ROOT == Path.cwd()
assert not from_link("v=1&m=9").problems
work._PATIENCE_S = 0  # As on a busy machine, where an answer comes only with a later run.
app = driver.opened()
for name in FEATURES:
    if name != FEATURES[0]:
        app = driver.ran(app.switch_page(f"pages/{name}.py"))
    assert driver.headline(app), name
done = CliRunner().invoke(main, ["report", "m=9", "-o", "pack.html"], catch_exceptions=False)
assert done.exit_code == 0, done.output
"""


def test_the_shell_names_no_feature():
    quoted = rf"[\"'](?:{'|'.join(FEATURES)})[\"']"
    uses = rf"features\.\w|SCREENS(?:\[|\.get\(){quoted}|\.(?:name|route) (?:[!=]=|in) \(?{quoted}"
    files = list((ROOT / "majestic" / "shell").rglob("*.py"))
    assert len(files) > 10
    assert [file.name for file in files if re.search(uses, file.read_text("utf-8"))] == []


@pytest.mark.slow
@pytest.mark.parametrize("gone", [FEATURES[::2], FEATURES[1::2]], ids=",".join)
def test_the_app_works_without_these_features(gone, tmp_path):
    for folder in ("majestic", "pages", ".streamlit"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "tests" / "shell").mkdir(parents=True)
    for file in ("streamlit_app.py", "tests/conftest.py", "tests/shell/driver.py"):
        shutil.copy(ROOT / file, tmp_path / file)
    listed = tmp_path / "majestic" / "features" / "__init__.py"
    for name in gone:
        shutil.rmtree(listed.parent / name)
        (tmp_path / "pages" / f"{name}.py").unlink()
        listed.write_text(listed.read_text("utf-8").replace(f'    "{name}",\n', ""), "utf-8")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", USE_THE_REST], cwd=tmp_path, env=environment, check=True)
