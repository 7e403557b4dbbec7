"""What changes the meaning of a time. It travels with the work, and with each result of it."""

from collections.abc import Iterable
from typing import NamedTuple

from majestic.workload.gemm import WARNING

LOWER_BOUND = "lower_bound"
"""Some of the work could not be counted, so every time is too short."""
DOUBTFUL = "doubtful"
"""The file's reader had to assume something, so every time may be wrong either way."""


class Caveat(NamedTuple):
    kind: str
    about: str
    """The work that is missing, or what was assumed."""

    def __str__(self) -> str:
        return f"Not counted: {self.about}" if self.kind == LOWER_BOUND else WARNING + self.about


def caveats_in(notes: Iterable[str], uncounted: Iterable[str] = ()) -> tuple[Caveat, ...]:
    """From a reader's notes and uncounted work, as links and files hold them."""
    warnings = (note.removeprefix(WARNING) for note in notes if note.startswith(WARNING))
    caveats = [Caveat(DOUBTFUL, warning) for warning in warnings]
    if missing := "; ".join(uncounted):
        caveats.insert(0, Caveat(LOWER_BOUND, missing))
    return tuple(caveats)
