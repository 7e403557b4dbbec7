"""Private: the review pack, as one HTML file or as slides, from the screens' own views."""

from majestic.shell.report.pack import Pack

__all__ = ["Pack"]
