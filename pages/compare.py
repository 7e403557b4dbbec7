from majestic.features.compare.controls import LAYOUT
from majestic.shell.app import screen

screen.show(__file__, LAYOUT)
