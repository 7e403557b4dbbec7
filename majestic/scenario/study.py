"""A study's jobs and options, each as the settings that it would give a scenario."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from majestic._checks import InputError, refusal, shown
from majestic._settings import Number, settings_of
from majestic._units import counted
from majestic.scenario.setup import Setup
from majestic.scenario.workload import WorkloadSettings, workload_changes
from majestic.server.hardware import HARDWARE, MAX_AIUS
from majestic.server.inputs import PER_GEMM, SERVER_INPUTS
from majestic.study.comparison import COST, MOST, NAME
from majestic.study.timing import SHARE
from majestic.workload import Layers, Model, presets
from majestic.workload.timing import STEP

_ALL = {**settings_of(Setup), **settings_of(WorkloadSettings)}
_ALL |= {"name": NAME, "share": SHARE, "cost": COST}
CHANGES = (*HARDWARE, *SERVER_INPUTS, *STEP)
"""What an option may change."""
JOB_KEYS = {
    "preset": ("preset", "share", *STEP),
    "config": ("name", "config", "share", *STEP),
    "gemms": ("name", "gemms", "share", "weights", "activations"),
    "m": (*PER_GEMM, "share"),
}
"""What each kind of job takes, by the key that tells its kind."""

_KEY = re.compile(r"(?:^|[,;\s]+)([A-Za-z][\w-]*)\s*=")
_SHAPE = re.compile(r"\s*([\d,]+)\s*[x×*]\s*([\d,]+)\s*[x×*]\s*([\d,]+)\s*", re.IGNORECASE)
_PERCENTAGE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*%\s*")
_NAME_LENGTH = 150
_FACTOR = Number("Multiple", "Of today's figure", 0.001, 1000, integral=False)
_MULTIPLE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*[x×]\s*", re.IGNORECASE)


class Multiple(NamedTuple):
    """An option's figure as a multiple of today's, so that it follows a fit or a what-if."""

    factor: float

    def __str__(self) -> str:
        return f"{self.factor:g}x"


Cells = dict[str, Any]
Entry = tuple[tuple[str, Any], ...]
"""A job or an option: the items of a dict, which can be hashed."""


@dataclass(frozen=True)
class Study:
    jobs: tuple[Entry, ...]
    options: tuple[Entry, ...]

    def __str__(self) -> str:
        return f"{counted(len(self.jobs), 'job')} and {counted(len(self.options), 'option')}"

    @property
    def is_ready(self) -> bool:
        return bool(self.options) and any(dict(job)["share"] for job in self.jobs)

    def raw(self) -> dict[str, list[dict[str, Any]]]:
        """As `loaded` takes it."""
        return {"jobs": [*map(dict, self.jobs)], "options": [*map(dict, self.options)]}

    def dumped(self) -> dict[str, Any]:
        return {
            part: [{n: _written(v, _ALL[n].to_json) for n, v in entry.items()} for entry in entries]
            for part, entries in self.raw().items()
        }


def _written(value: object, write: Callable[[Any], Any]) -> Any:
    return str(value) if isinstance(value, Multiple) else write(value)


def _parsed(key: str, raw: object) -> Any:
    if key in (*HARDWARE, "memory_gbps") and (multiple := _MULTIPLE.fullmatch(str(raw))):
        return Multiple(_FACTOR.parse(key, multiple[1]))
    return _ALL[key].parse(key, raw)


def salvaged(raw: object) -> tuple[Study, list[str]]:
    """Every cell that can be used, and a message for each that cannot."""
    if not isinstance(raw, dict) or not (
        raw.keys() <= {"jobs", "options"} and all(isinstance(v, list) for v in raw.values())
    ):
        raise refusal("a study", "an object with the lists jobs and options", raw)
    problems: list[str] = []
    jobs = _entries("Job", raw.get("jobs", []), _job, problems)
    options = _entries("Option", raw.get("options", []), _option, problems)
    return Study(jobs, options), problems


def loaded(raw: object) -> Study:
    study, problems = salvaged(raw)
    if problems:
        raise InputError("; ".join(problems))
    return study


def _entries(
    what: str, rows: list[Any], read: Callable[[Any, list[str]], Cells], problems: list[str]
) -> tuple[Entry, ...]:
    if len(rows) > MOST:
        problems.append(f"{what} {MOST + 1} is past the limit of {MOST} {what.lower()}s")
    entries: list[Cells] = []
    for number, row in enumerate(rows[:MOST], start=1):
        faults: list[str] = []
        entry = read(row if isinstance(row, dict) else {}, faults)
        problems += [f"{what} {number}: {fault}" for fault in faults]
        while entry.get("name") and entry["name"] in (other.get("name") for other in entries):
            entry["name"] = f"{entry['name'][:_NAME_LENGTH]} ({number})"
        entries.append(entry)
    return tuple(tuple(entry.items()) for entry in entries if entry)


def _cells(row: Cells, keys: Sequence[str], faults: list[str]) -> Cells:
    faults += [
        f"it takes no {shown(key)}, only {', '.join(keys)}" for key in row if key not in keys
    ]
    cells = {}
    for key in (key for key in keys if key in row):
        try:
            cells[key] = _parsed(key, row[key])
        except InputError as error:
            faults.append(str(error))
    return cells


def _job(row: Cells, faults: list[str]) -> Cells:
    """Empty where it names no workload that can be used."""
    if percentage := _PERCENTAGE.fullmatch(str(row.get("share"))):
        row = row | {"share": float(percentage[1]) / 100}
    kind = next((key for key in JOB_KEYS if row.get(key) is not None), None)
    cells = _cells(row, JOB_KEYS[kind], faults) if kind else {}
    if not all(cells.get(key) for key in ("mkn" if kind == "m" else [kind or ""])):
        faults[:] = faults or ["it needs a preset, a config, gemms, or m, k and n"]
        return {}
    if kind in ("config", "gemms"):
        cells["name"] = cells.get("name") or "Your file"
    return {"share": 1.0} | cells


def _option(row: Cells, faults: list[str]) -> Cells:
    cells = _cells(row, ("name", "cost", *CHANGES), faults)
    name, cost = cells.pop("name", ""), cells.pop("cost", None)
    most = cells.get("aius_per_server", MAX_AIUS)
    if not isinstance(most, Multiple) and (cells.get("aius") or 0) > most:
        faults.append(f"aius must be at most its aius_per_server, {most}; got {cells.pop('aius')}")
    if not cells:
        faults[:] = faults or ["it needs a change, such as sram_mib=24"]
        return {}
    worded = "; ".join(f"{_ALL[n].label} {_written(v, _ALL[n].display)}" for n, v in cells.items())
    return {"name": name or worded[:_NAME_LENGTH], "cost": cost} | cells


def changes_of(entry: Entry) -> Cells:
    return {key: value for key, value in entry if key not in ("name", "share", "cost")}


def typed_changes(text: str) -> dict[str, str]:
    """From `sram_mib=24, overlap=true`."""
    before, *parts = _KEY.split(text.strip())
    keys = [key.lower().replace("-", "_") for key in parts[::2]]
    if before or len(set(keys)) < len(keys):
        raise refusal("settings", "written as name=value, name=value, each name once", text)
    return {key: value.strip(" ,;") for key, value in zip(keys, parts[1::2], strict=True)}


def changes_text(changes: Mapping[str, Any]) -> str:
    return ", ".join(f"{n}={_written(value, _ALL[n].to_text)}" for n, value in changes.items())


def typed_workload(text: str) -> dict[str, str] | None:
    """The settings of a preset's key, or of a shape such as 1x8192x28672."""
    if shape := _SHAPE.fullmatch(text):
        return dict(zip("mkn", shape.groups(), strict=True))
    return {"preset": text} if text.strip().lower() in presets() else None


def job_of(workload: Model | Layers, name: str) -> Cells:
    changes = workload_changes(workload)
    kind = next(key for key in JOB_KEYS if key in changes)
    return {key: v for key, v in (changes | {"name": name}).items() if key in JOB_KEYS[kind]}


_DECODE = {"phase": "decode", "batch": 32, "tokens": 4096}
EXAMPLE = loaded(
    {
        "jobs": [
            {"preset": "llama-3.1-70b", "share": 0.6, **_DECODE},
            {"preset": "llama-3.1-70b", "share": 0.25, "phase": "prefill", "tokens": 4096},
            {"preset": "deepseek-v3", "share": 0.15, **_DECODE},
        ],
        "options": [
            {"name": "2× SRAM", "sram_mib": "2x"},
            {"name": "2× link", "bandwidth_gbps": "2x"},
            {"name": "+50% HEXes", "hexes_per_tile": "1.5x"},
            {"name": "2× memory", "memory_gbps": "2x"},
        ],
    }
)
