"""The public surface. A name may be added here; none may leave."""

import re
import subprocess
import sys

import pytest

import majestic
from majestic.scenario import SETTINGS
from majestic.screens.catalogue import SCREENS
from majestic.server.result import ATTRIBUTES
from tests.conftest import ROOT

PUBLIC = {
    majestic: "Estimate Hardware InputError RateTable array best_tiling estimate gpu workload",
    majestic.gpu: "Calibration Chip Estimate calibrate chips estimate figures load_chip "
    "read_measurements save_chip",
    majestic.workload: "Conv Gemm Layers Model estimate presets read",
    majestic.array: "Energy Frame Link RowStationary Simulation Systolic best_shape energy link "
    "row_stationary simulate systolic",
}
DOCS = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))


@pytest.mark.parametrize("module", PUBLIC, ids=lambda module: module.__name__)
def test_public_names(module):
    assert sorted(module.__all__) == PUBLIC[module].split()


def test_routes():
    routes = " ".join(f"/{screen.route}" for screen in SCREENS.values())
    assert routes == "/ /roofline /batch /sram /tiling /workload /compare /hardware /array /link"


def test_every_attribute_and_link_key_is_documented():
    assert not {*ATTRIBUTES, *SETTINGS} - set(re.findall(r"`(\w+)`", DOCS))


def test_importing_the_models_loads_no_interface():
    heavy = "{'streamlit', 'plotly', 'scipy'}"
    code = f"import majestic, sys; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
