from majestic.ui import shell

shell.start(__file__)
