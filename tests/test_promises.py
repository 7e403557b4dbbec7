"""The public surface is documented, and light to import."""

import inspect
import re
import subprocess
import sys

import majestic
from majestic.kit.scenario import SETTINGS
from majestic.server.result import ATTRIBUTES
from tests.conftest import ROOT

DOCS = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))


def test_every_public_name_is_documented():
    modules = [m for m in map(majestic.__dict__.get, majestic.__all__) if inspect.ismodule(m)]
    names = {name for module in (majestic, *modules) for name in module.__all__}
    assert not names - set(re.findall(r"\w+", DOCS))


def test_every_attribute_and_link_key_is_documented():
    assert not {*ATTRIBUTES, *SETTINGS} - set(re.findall(r"`(\w+)`", DOCS))


def test_importing_the_models_loads_no_interface():
    heavy = "{'streamlit', 'plotly', 'scipy'}"
    code = f"import majestic, sys; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_private_module_is_imported_only_within_its_package():
    imports = re.compile(r"^ *from (majestic[\w.]*?)(?:\._| import _)", re.MULTILINE)
    paths = [*(ROOT / "majestic").rglob("*.py"), *(ROOT / "pages").glob("*.py")]
    found = [(path, name) for path in paths for name in imports.findall(path.read_text("utf-8"))]
    assert len(found) > 30
    assert not [
        (p, name) for p, name in found if not p.is_relative_to(ROOT.joinpath(*name.split(".")))
    ]
