"""Deleting a feature's folder, its line in the list and its page leaves a working app."""

import os
import shutil
import subprocess
import sys

import pytest

from majestic.features import FEATURES
from tests.conftest import ROOT

USE_THE_REST = """
import sys
from pathlib import Path
from unittest.mock import patch
from click.testing import CliRunner
from streamlit.testing.v1 import AppTest
import majestic
from majestic.features import FEATURES
from majestic.kit.links.link import from_link
from majestic.shell.cli import main

assert Path(majestic.__file__).parent.parent == Path.cwd()
assert not from_link("v=1&m=9").problems
for name in FEATURES:
    app = AppTest.from_file(Path("streamlit_app.py").resolve(), default_timeout=120)
    with patch("importlib.metadata.distributions", list):
        app = (app if name == FEATURES[0] else app.switch_page(f"pages/{name}.py")).run()
    assert not app.exception and app.subheader[0].value, (name, app.exception)
done = CliRunner().invoke(main, ["report", "m=9", "-o", "pack.html"], catch_exceptions=False)
assert done.exit_code == 0, done.output
"""


@pytest.mark.slow
@pytest.mark.parametrize("gone", [FEATURES[::2], FEATURES[1::2]], ids=",".join)
def test_the_app_works_without_these_features(gone, tmp_path):
    for folder in ("majestic", "pages", ".streamlit"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "streamlit_app.py", tmp_path)
    listed = tmp_path / "majestic" / "features" / "__init__.py"
    for name in gone:
        shutil.rmtree(listed.parent / name)
        (tmp_path / "pages" / f"{name}.py").unlink()
        listed.write_text(listed.read_text("utf-8").replace(f'    "{name}",\n', ""), "utf-8")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", USE_THE_REST], cwd=tmp_path, env=environment, check=True)
