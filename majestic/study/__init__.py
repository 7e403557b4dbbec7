"""Which change to the server pays most on a mix of work, and whether that survives the unknowns."""

from majestic.study.comparison import compare
from majestic.study.ranking import verdict
from majestic.study.timing import Job

__all__ = ["Job", "compare", "verdict"]
