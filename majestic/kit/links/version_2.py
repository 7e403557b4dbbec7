"""From version 2 of the format to version 3."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from majestic.core.checks import InputError
from majestic.core.settings import settings_of
from majestic.kit.links import former
from majestic.kit.scenario import SETTINGS
from majestic.kit.workload_settings import WorkloadSettings
from majestic.server.fit import FITTED
from majestic.server.fit.record import MACHINE, checksum, only_columns
from majestic.server.inputs import PER_GEMM
from majestic.server.rates import STAND_IN, RateTable
from majestic.server.setup import Setup
from majestic.workload.timing import STEP

Values = dict[str, Any]


def upgraded(values: Mapping[str, object]) -> Values:
    found = _with_fit(_keys(values, SETTINGS))
    if isinstance(baseline := found.get("baseline"), dict):
        found["baseline"] = _baseline(baseline, found)
    if isinstance(workload := found.get("baseline_workload"), dict):
        found["baseline_workload"] = _keys(workload, settings_of(WorkloadSettings))
    if isinstance(study := found.get("study"), dict):
        found["study"] = study_with(study, job=_job, option=_option)
    return found


def is_read(name: str) -> bool:
    """Whether this key of version 2 still sets anything."""
    return name in former.CONVERTED or former.RENAMED.get(name, name) in SETTINGS


def _keys(values: Mapping[str, object], defaulted: Collection[str] = ()) -> Values:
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
        replaced = _keys(dict(fit.pop("replaced", ())))
        machine = _keys(dict(fit.get("values", ())), MACHINE)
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
    if name not in values:
        return getattr(Setup, name)
    return SETTINGS[name].parse(name, values[name])


def _less_copied_columns(rates: RateTable, under: RateTable, fitted: list[str]) -> RateTable:
    """A column that was not fitted stays only if the table under the fit does not supply it."""
    unlike = [t for t in rates.types if getattr(rates, t.lower()) != getattr(under, t.lower())]
    return only_columns(rates, [dtype for dtype in rates.types if dtype in (*fitted, *unlike)])


def _baseline(baseline: Values, scenario: Values) -> Values:
    """The memory's size was not pinned: both sides had the scenario's."""
    found = _with_fit(_keys(baseline, settings_of(Setup)))
    if "memory_gib" in scenario and "memory_gib" in settings_of(Setup):
        found["memory_gib"] = scenario["memory_gib"]
    return found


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
        return _keys(job, STEP)
    if job.get("gemms"):
        return _keys(job, ("weights", "activations"))
    return _keys(job, [name for name in PER_GEMM if name not in ("m", "k", "n")])


def _option(option: Values) -> Values:
    """What an option leaves unsaid is as today's server has it, and so takes no default."""
    return _keys(option)
