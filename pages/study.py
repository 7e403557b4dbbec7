from majestic.ui import controls, groups, shell, study
from majestic.scenario.setup import READINGS
from majestic.server.hardware import HARDWARE


def sidebar() -> None:
    groups.aius()
    controls.control(*READINGS, "allow_split")
    controls.folded("Today's hardware", lambda: controls.control(*HARDWARE))


shell.show(__file__, sidebar, prepare=study.prepare, below={"edit": study.editors})
