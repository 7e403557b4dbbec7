"""A study's jobs and options, each as the settings that it would give a scenario."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from majestic.core.checks import InputError, refusal, shown, typed_number
from majestic.core.units import counted
from majestic.features.study.names import MAX_NAME_LENGTH, SETTINGS, name_to_store
from majestic.kit.workload_settings import workload_changes
from majestic.server.hardware import HARDWARE, MAX_AIUS
from majestic.server.inputs import PER_GEMM, SERVER_INPUTS
from majestic.study.comparison import MAX_ENTRIES
from majestic.study.multiples import Multiple, multiple_in
from majestic.workload import Layers, Model
from majestic.workload.timing import STEP

CHANGES = (*HARDWARE, *SERVER_INPUTS, *STEP)
"""What an option may change."""
JOB_KEYS = {
    "preset": ("preset", "share", *STEP),
    "config": ("name", "config", "share", *STEP),
    "gemms": ("name", "gemms", "share", "weights", "activations"),
    "m": (*PER_GEMM, "share"),
}
"""What each kind of job takes, by the key that tells its kind."""

TYPE_OF = {"activations": "type_a", "weights": "type_b"}
"""What one GEMM calls a workload's types."""

_SHAPE = re.compile(
    r"(?:(?P<count>[\d,]+) of )?(?P<m>[\d,]+)\s*[x×*]\s*(?P<k>[\d,]+)\s*[x×*]\s*(?P<n>[\d,]+)",
    re.IGNORECASE,
)
_PERCENTAGE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*%\s*")

Cells = dict[str, Any]
Entry = Mapping[str, Any]
"""A job or an option, once it is checked."""


@dataclass(frozen=True)
class Study:
    jobs: tuple[Entry, ...] = ()
    options: tuple[Entry, ...] = ()

    def __hash__(self) -> int:
        return hash(tuple(frozenset(entry.items()) for entry in (*self.jobs, *self.options)))

    def __str__(self) -> str:
        return f"{counted(len(self.jobs), 'job')} and {counted(len(self.options), 'option')}"

    @property
    def is_ready(self) -> bool:
        return bool(self.options) and any(job["share"] for job in self.jobs)

    def changed(self, **parts: Sequence[Entry]) -> "Study":
        """With other jobs or options, which are checked."""
        return loaded({part: [*entries] for part, entries in (vars(self) | parts).items()})

    def dumped(self) -> dict[str, Any]:
        return {
            part: [{n: _written(v, SETTINGS[n].to_json) for n, v in x.items()} for x in entries]
            for part, entries in vars(self).items()
        }


def _written(value: object, write: Callable[[Any], Any]) -> Any:
    return str(value) if isinstance(value, Multiple) else write(value)


def usable_part(raw: object) -> tuple[Study, list[str]]:
    """The study with every value that can be used, and a message for each that cannot."""
    if not isinstance(raw, dict) or not (
        raw.keys() <= {"jobs", "options"} and all(isinstance(v, list) for v in raw.values())
    ):
        raise refusal("a study", "an object with the lists jobs and options", raw)
    problems: list[str] = []
    jobs = _entries("Job", _percentages_read(raw.get("jobs", []), problems), _job, problems)
    options = _entries("Option", raw.get("options", []), _option, problems)
    return Study(jobs, options), problems


def loaded(raw: object) -> Study:
    study, problems = usable_part(raw)
    if problems:
        raise InputError("; ".join(problems))
    return study


def _percentages_read(jobs: list[Any], problems: list[str]) -> list[Any]:
    """Beside "70%", "30" and "0.3" both mean 30%, and jobs with no share divide what is left."""
    given = {i: job.get("share") for i, job in enumerate(jobs) if isinstance(job, dict)}
    percents: dict[int, float] = {}
    bare: dict[int, float] = {}
    unsaid = []
    for position, share in given.items():
        if percentage := _PERCENTAGE.fullmatch(str(share)):
            percents[position] = float(percentage[1])
        elif share is None:
            unsaid.append(position)
        elif typed_number(share) > 0:
            bare[position] = typed_number(share)
    if not percents:
        return jobs
    total = sum(percents.values()) + sum(bare.values())
    if all(x < 1 for x in bare.values()) and not math.isclose(total, 100):
        bare = {i: 100 * x for i, x in bare.items()}
    elif total > 100.5 or (total < 99 and not unsaid):  # Three thirds may be typed as 33 each.
        problems.append(
            f"Job {min(bare) + 1}: the share {shown(given[min(bare)])} may or may not be a "
            "percentage, since they do not add up to 100%. Write % after every share, or after none"
        )
    percents |= bare
    if (left := 100 - sum(percents.values())) > 1e-9:
        percents |= {i: left / len(unsaid) for i in unsaid}
    elif unsaid:
        problems.append(f"Job {unsaid[0] + 1}: it needs a share, since the others take 100%")
    return [
        job | {"share": percents[i] / 100} if i in percents else job for i, job in enumerate(jobs)
    ]


def _entries(
    what: str, rows: list[Any], read: Callable[[Any, list[str]], Cells], problems: list[str]
) -> tuple[Entry, ...]:
    if len(rows) > MAX_ENTRIES:
        limit = f"{MAX_ENTRIES} {what.lower()}s"
        problems.append(f"{what} {MAX_ENTRIES + 1} is past the limit of {limit}")
    entries: list[Cells] = []
    for number, row in enumerate(rows[:MAX_ENTRIES], start=1):
        faults: list[str] = []
        entry = read(row if isinstance(row, dict) else {}, faults)
        problems += [f"{what} {number}: {fault}" for fault in faults]
        while entry.get("name") and entry["name"] in (other.get("name") for other in entries):
            entry["name"] = f"{entry['name'][:MAX_NAME_LENGTH]} ({number})"
        entries.append(entry)
    return tuple(entry for entry in entries if entry)


def _cells(row: Cells, keys: Sequence[str], faults: list[str]) -> Cells:
    faults += [
        f"it takes no {shown(key)}, only {', '.join(keys)}" for key in row if key not in keys
    ]
    cells = {}
    for key in (key for key in keys if key in row):
        label = SETTINGS[key].label
        try:
            cells[key] = multiple_in(key, row[key], label) or SETTINGS[key].parse(label, row[key])
        except InputError as error:
            faults.append(str(error))
    return cells


def _job(row: Cells, faults: list[str]) -> Cells:
    """A row's usable cells, or none if it names no workload. Problems are added to `faults`."""
    kind = kind_of(row)
    cells = _cells(row, JOB_KEYS[kind], faults) if kind else {}
    needed = ["m", "k", "n"] if kind == "m" else [kind]
    if not all(cells.get(key) for key in needed):
        if not faults:
            faults.append("it needs a preset, a config, gemms, or m, k and n")
        return {}
    if kind in ("config", "gemms"):
        cells["name"] = cells.get("name") or "Your file"
    return {"share": 1.0} | cells


def _option(row: Cells, faults: list[str]) -> Cells:
    cells = _cells(row, ("name", "cost", *CHANGES), faults)
    name, cost = cells.pop("name", ""), cells.pop("cost", None)
    most, used = cells.get("aius_per_server", MAX_AIUS), cells.get("aius")
    if isinstance(most, int) and isinstance(used, int) and used > most:
        faults.append(f"AIUs must be at most its AIUs per server, {most}; got {cells.pop('aius')}")
    if not cells:
        if not faults:
            faults.append("it needs a change, such as sram_mib=2x")
        return {}
    return {"name": name_to_store(name, cells), "cost": cost} | cells


def kind_of(job: Entry) -> str:
    """Its key in `JOB_KEYS`; empty if it names no workload."""
    return next((key for key in JOB_KEYS if job.get(key) is not None), "")


def changes_of(entry: Entry) -> Cells:
    return {key: value for key, value in entry.items() if key not in ("name", "share", "cost")}


def changes_as_keys(changes: Mapping[str, Any]) -> str:
    """As `--option` takes them, such as `sram_mib=24, overlap=true`."""
    return ", ".join(f"{n}={_written(value, SETTINGS[n].to_text)}" for n, value in changes.items())


def shape_of(job: Mapping[str, Any]) -> str:
    shape = "{m}×{k}×{n}".format(**job)
    return shape if job.get("count", 1) == 1 else f"{job['count']:,} of {shape}"


def typed_shape(text: str) -> dict[str, str] | None:
    """The settings of a shape such as "1x8192x28672" or "3 of 32×4096×14336"."""
    if shape := _SHAPE.fullmatch(text.strip()):
        return {key: text for key, text in shape.groupdict().items() if text}
    return None


def job_of(workload: Model | Layers, name: str, file_name: str = "") -> Cells:
    changes = workload_changes(workload, file_name)
    keys = JOB_KEYS[kind_of(changes)]
    return {key: value for key, value in (changes | {"name": name}).items() if key in keys}


_DECODE = {"phase": "decode", "batch": 32, "tokens": 4096}
EXAMPLE = Study().changed(
    jobs=[
        {"preset": "llama-3.1-70b", "share": 0.6, **_DECODE},
        {"preset": "llama-3.1-70b", "share": 0.25, "phase": "prefill", "tokens": 4096},
        {"preset": "deepseek-v3", "share": 0.15, **_DECODE},
    ],
    options=[
        {"sram_mib": "2x"},
        {"bandwidth_gbps": "2x"},
        {"hexes_per_tile": "1.5x"},
        {"memory_gbps": "2x"},
    ],
)
