"""What a user can do to a study. Each action is a function from a scenario to its changes."""

import math
from collections.abc import Sequence

from majestic.core.checks import printable
from majestic.features.study.entries import (
    CHANGES,
    EXAMPLE,
    JOB_KEYS,
    Cells,
    Entry,
    Study,
    changes_of,
    job_of,
    kind_of,
)
from majestic.kit.scenario import Scenario
from majestic.server.assumptions import figure_of
from majestic.server.setup import values_of
from majestic.study.comparison import MAX_ENTRIES
from majestic.study.multiples import FACTOR, SCALABLE, Multiple
from majestic.workload.importers import File, read_file
from majestic.workload.timing import STEP


def _own(s: Scenario) -> Study:
    """The first addition starts the user's own study: the worked example is not theirs."""
    return s.study or Study()


def _add_options(s: Scenario, options: Sequence[Entry]) -> Cells:
    return {"study": _own(s).changed(options=[*_own(s).options, *options])}


def add_job(s: Scenario, job: Cells) -> Cells:
    """With the mean of the other jobs' shares."""
    shares = [other["share"] for other in _own(s).jobs]
    share = float(f"{sum(shares) / len(shares):.2g}") if any(shares) else 1
    return {"study": _own(s).changed(jobs=[*_own(s).jobs, job | {"share": share}])}


def add_subject(s: Scenario, subject: str) -> Cells:
    """`subject` is gemm or workload."""
    return add_job(s, subject_as_job(s.changed(subject=subject)))


def add_file(s: Scenario, content: bytes, file_name: str) -> Cells:
    workload = read_file(File(content, file_name, s.batch, s.tokens, {}))
    return add_job(s, job_of(workload, printable(" ".join(file_name.split()))[:60], file_name))


def subject_as_job(s: Scenario) -> Cells:
    job = {name: getattr(s, name) for name in ("m", "k", "n")}
    if s.subject == "workload":
        names = {"config": s.display("config"), "conv": "Your convolution"}
        file_name = s.gemms.name if s.gemms and s.source == "table" else ""
        job = job_of(s.workload, names.get(s.source, file_name or "Your table"), file_name)
    own = {name: value for name, value in s.differences().items() if name in JOB_KEYS[kind_of(job)]}
    return own | {key: value for key, value in job.items() if key not in STEP}


def add_usual_options(s: Scenario) -> Cells:
    """Those of the worked example that the study lacks, as far as it has room."""
    own = [changes_of(option) for option in _own(s).options]
    lacking = [option for option in EXAMPLE.options if changes_of(option) not in own]
    return _add_options(s, lacking[: MAX_ENTRIES - len(own)])


def move_into_option(s: Scenario, names: Sequence[str]) -> Cells:
    """These what-ifs become one option, and so are no longer part of today's server."""
    undone = {name: s.usual(name) for name in names}
    today, option = values_of(s.changed(**undone)), {}
    for name in (name for name in CHANGES if name in names):
        option[name] = getattr(s, name)
        if name in SCALABLE and 0 < (figure := figure_of(name, today)) < math.inf:
            factor = figure_of(name, values_of(s)) / figure
            if FACTOR.low <= factor <= FACTOR.high:
                option[name] = Multiple(factor)
    return _add_options(s, [option]) | undone
