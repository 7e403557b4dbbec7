"""From version 2 of the format to version 3."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from majestic.core.checks import InputError
from majestic.core.settings import defaults_of, settings_of
from majestic.kit.links import former
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.workload_settings import WorkloadSettings
from majestic.server.fit import FITTED
from majestic.server.fit.record import MACHINE, checksum, only_columns
from majestic.server.inputs import PER_GEMM
from majestic.server.rates import STAND_IN, RateTable
from majestic.server.setup import Setup
from majestic.workload.timing import STEP

Values = dict[str, Any]


_LINK_KEYS = (
    "mvm_cycles",
    "link_bandwidth",
    "link_shared",
    "link_value_bytes",
    "separate_mvm_cycles",
    "shared_mvm_cycles",
)
_LINK_SIZE_KEYS = ("link_n", "array_rows", "array_cols")


def upgraded(values: Mapping[str, object], screen: str, lost: Collection[str]) -> Values:
    found = _without_cell(dict(values), screen)
    workload = found.pop("baseline_workload", None)
    found = _with_fit(present_keys(_with_link_size(found, screen), SETTINGS))
    if "baseline_workload" in lost:  # Its server alone would be compared on another workload.
        found.pop("baseline", None)
    elif not isinstance(workload, dict | None):
        found["baseline"] = workload
    elif isinstance(baseline := found.get("baseline"), dict):
        found["baseline"] = _baseline(baseline, workload, found)
    if isinstance(study := found.get("study"), dict):
        found["study"] = study_with(study, job=_job, option=_option)
    return found


def _without_cell(values: Values, screen: str) -> Values:
    """With a study's cell open, a link held two scenarios: the cell's, and the study's own."""
    cell = values.pop("study_cell", None)
    if cell is None:
        return values
    try:
        opened, replaced = {**cell["values"]}, {**cell["replaced"]}
        usual = dict(values["fit"].get("values", ())) if values.get("fit") else {}
        untouched = [name for name in opened if _parsed(values, name) == _parsed(opened, name)]
    except (AttributeError, InputError, LookupError, TypeError, ValueError):
        return values | {"study_cell": cell}
    if screen != "study":
        return values
    own = {name: value for name, value in values.items() if name not in untouched}
    own |= {name: value for name, value in (usual | replaced).items() if name in untouched}
    return {name: value for name, value in own.items() if name != cell.get("file")}


def _with_link_size(values: Values, screen: str) -> Values:
    """Until a size or a grid was chosen, the Link screen had an array of its own."""
    is_used = screen == "link" or any(name in values for name in _LINK_KEYS)
    is_chosen = any(values.get(name) is not None for name in _LINK_SIZE_KEYS)
    return values | {"link_n": 256} if is_used and not is_chosen and is_read("link_n") else values


def is_read(name: str) -> bool:
    """Whether this key of version 2 still sets anything."""
    return name in former.CONVERTED or former.RENAMED.get(name, name) in SETTINGS


def present_keys(values: Mapping[str, object], defaulted: Collection[str] = ()) -> Values:
    """Under their present names. Each of `defaulted` that is left unsaid gets its old default."""
    found: Values = {}
    for name, value in former.DEFAULTS.items():
        found |= {key: x for key, x in _key(name, value).items() if key in defaulted}
    for name, value in values.items():
        found |= _key(name, value)
    return found


def _key(name: str, value: object) -> Mapping[str, object]:
    if name in former.DROPPED:
        return {}
    if name in former.CONVERTED:
        return former.CONVERTED[name](value)
    return {former.RENAMED.get(name, name): value}


def _with_fit(values: Values) -> Values:
    """Version 2 wrote a fit's figures over the user's, and kept those in the fit, as `replaced`."""
    with suppress(InputError, LookupError, TypeError, ValueError):
        fit = {**values["fit"]}
        replaced = present_keys(dict(fit.pop("replaced", ())))
        machine = present_keys(dict(fit.get("values", ())), MACHINE)
        over = [name for name in FITTED if _parsed(values, name) != _parsed(machine, name)]
        own = {name: values[name] for name in over if name in values}
        own |= {name: value for name, value in replaced.items() if name not in over}
        if (rates := _parsed(machine, "rates")) and not rates.name.startswith("fitted to "):
            fit["held_rates"] = checksum(rates)
            if "rates" not in over:
                own["rates"] = rates
            del machine["rates"]
        elif rates:
            under = rates if "rates" in over else _parsed(own, "rates") or STAND_IN
            machine["rates"] = _less_copied_columns(rates, under, fit["covers"])
        others = {name: value for name, value in values.items() if name not in FITTED}
        return others | own | {"fit": fit | {"values": [*machine.items()]}, "over_fit": over}
    return values


def _parsed(values: Values, name: str) -> Any:
    """A setting's value, with version 2's default where it is left unsaid."""
    if name in values or name in former.DEFAULTS:
        return SETTINGS[name].parse(name, values.get(name, former.DEFAULTS.get(name)))
    return defaults_of(Scenario)[name]


def _less_copied_columns(rates: RateTable, under: RateTable, fitted: list[str]) -> RateTable:
    """A column that was not fitted stays only if the table under the fit does not supply it."""
    unlike = [t for t in rates.types if getattr(rates, t.lower()) != getattr(under, t.lower())]
    return only_columns(rates, [dtype for dtype in rates.types if dtype in (*fitted, *unlike)])


def _baseline(server: Values, workload: Values | None, scenario: Values) -> Values:
    """It had the scenario's memory size, and the scenario's workload if it pinned none."""
    found = _with_fit(present_keys(server, settings_of(Setup)))
    if "memory_gib" in scenario:
        found["memory_gib"] = scenario["memory_gib"]
    names = settings_of(WorkloadSettings)
    if workload is not None:
        return found | present_keys(workload, names)
    files = {"config": "config", "gemms": "table"}
    unused = [name for name, source in files.items() if scenario.get("source") != source]
    return found | {n: x for n, x in scenario.items() if n in names and n not in unused}


def study_with(
    study: Values, *, job: Callable[[Values], Values], option: Callable[[Values], Values]
) -> Values:
    """The study with each of its jobs and options changed."""
    found = dict(study)
    for part, change in (("jobs", job), ("options", option)):
        if isinstance(entries := study.get(part), list):
            found[part] = [change(x) if isinstance(x, dict) else x for x in entries]
    return found


def _job(job: Values) -> Values:
    if job.get("preset") or job.get("config"):
        return present_keys(job, STEP)
    if job.get("gemms"):
        return present_keys(job, ("weights", "activations"))
    return present_keys(job, [name for name in PER_GEMM if name not in ("m", "k", "n")])


def _option(option: Values) -> Values:
    """What an option leaves unsaid is as today's server has it, and so takes no default."""
    return present_keys(option)
