from majestic.features.tiling.controls import LAYOUT
from majestic.shell.app import screen

screen.show(__file__, LAYOUT)
