"""Private: the review pack, one self-contained HTML file built from the screens' own views."""

from majestic.report.pack import Pack

__all__ = ["Pack"]
