from majestic.features.roofline.controls import LAYOUT
from majestic.shell.app import screen

screen.show(__file__, LAYOUT)
