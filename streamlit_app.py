from pathlib import Path

from majestic.ui import shell

shell.start(Path(__file__).parent / "pages")
