from majestic.ui import controls, groups, shell, study
from majestic.scenario.setup import READINGS
from majestic.server.hardware import HARDWARE


def sidebar() -> None:
    study.close_cell()
    groups.aius()
    controls.control(*READINGS, "allow_split")
    controls.folded("Today's hardware", lambda: controls.control(*HARDWARE))


shell.show(__file__, sidebar, prepare=study.prepare, above={"jobs": study.editors})
