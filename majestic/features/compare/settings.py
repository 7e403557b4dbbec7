"""The pinned scenario that this one is compared with."""

from dataclasses import dataclass
from typing import Any

from majestic.core.checks import InputError, refusal
from majestic.core.settings import Document, declare, defaults_of, settings_of
from majestic.kit.settings import SharedSettings
from majestic.kit.workload_settings import SOURCES, WorkloadSettings
from majestic.server.setup import Setup


def _load_baseline(raw: object) -> Setup:
    if not isinstance(raw, dict):
        raise refusal("a baseline", "an object of settings", raw)
    baseline, problems = Setup().with_valid(raw)
    if problems:
        raise InputError(problems[0])
    return baseline


def _dump_pinned(pinned: Setup | WorkloadSettings) -> dict[str, Any]:
    """What differs from the defaults."""
    stored, defaults = vars(pinned), defaults_of(type(pinned))
    return {
        name: setting.to_json(stored[name])
        for name, setting in settings_of(type(pinned)).items()
        if stored[name] != defaults[name]
    }


def _load_workload(raw: object) -> WorkloadSettings:
    settings = settings_of(WorkloadSettings)
    if not isinstance(raw, dict) or not raw.keys() <= settings.keys():
        raise refusal("a baseline's workload", "an object of a workload's settings", raw)
    return WorkloadSettings(**{name: settings[name].parse(name, v) for name, v in raw.items()})


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    baseline: Setup | None = declare(
        None,
        Document(
            "Baseline",
            "A pinned GEMM and server to compare with",
            kind=Setup,
            partner="baseline_workload",
            load=_load_baseline,
            dump=_dump_pinned,
            inner=lambda pinned: vars(pinned).items(),
            describe=lambda setup: f"{setup.m}×{setup.k}×{setup.n}",
        ),
    )
    baseline_workload: WorkloadSettings | None = declare(
        None,
        Document(
            "Baseline's workload",
            "The workload that was pinned with the baseline",
            kind=WorkloadSettings,
            partner="baseline",
            load=_load_workload,
            dump=_dump_pinned,
            inner=lambda pinned: vars(pinned).items(),
            describe=lambda pinned: (
                pinned.preset if pinned.source == "preset" else SOURCES[pinned.source]
            ),
        ),
    )
