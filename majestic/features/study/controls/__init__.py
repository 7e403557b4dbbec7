"""The controls of the Study screen."""

from majestic.features.study.controls import editors
from majestic.kit.ui import controls, groups
from majestic.kit.ui.layout import Layout
from majestic.server.hardware import HARDWARE
from majestic.server.setup import OPEN_INPUTS


def sidebar() -> None:
    groups.aius()
    controls.control(*OPEN_INPUTS, "allow_split")
    controls.folded("Today's hardware", lambda: controls.control(*HARDWARE))


IN_EVERY_SIDEBAR = editors.adder
LAYOUT = Layout(sidebar, prepare=editors.prepare, above={"jobs": editors.editors})
