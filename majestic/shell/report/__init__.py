"""Private: the review pack, as one HTML file or as slides, from the screens' own views."""

from majestic.shell.report.pack import Pack

__all__ = ["Pack", "to_pptx"]


def to_pptx(pack: Pack) -> bytes:
    from majestic.shell.report.deck import deck  # On first use, since python-pptx is slow to load.

    return deck(pack)
