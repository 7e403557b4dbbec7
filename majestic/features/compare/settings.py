"""The pinned scenario that this one is compared with."""

from dataclasses import dataclass
from typing import Any, Self

from majestic.core.checks import InputError, refusal
from majestic.core.settings import Document, declare, files_among, settings_of
from majestic.kit.settings import SharedSettings
from majestic.kit.workload_settings import WorkloadSettings
from majestic.server.setup import Setup


@dataclass(frozen=True, kw_only=True)
class Baseline(WorkloadSettings, Setup):
    """A GEMM, a workload and a server, as they were. Nothing done to the scenario changes it."""

    __eq__ = Setup.__eq__
    __hash__ = Setup.__hash__

    @classmethod
    def of(cls, scenario: SharedSettings) -> Self:
        """Less any file that is put aside, and the budget, on which no time depends."""
        values = {}
        for name, setting in settings_of(cls).items():
            if not isinstance(setting, Document) or setting.in_use(scenario):
                values[name] = scenario.own(name)
        del values["step_budget_ms"]
        return cls(**values)

    def restoring(self) -> dict[str, Any]:
        """The changes that make a scenario what was pinned."""
        return {name: self.own(name) for name in settings_of(Baseline) if name != "step_budget_ms"}


def _load(raw: object) -> Baseline:
    if not isinstance(raw, dict):
        raise refusal("a baseline", "an object of settings", raw)
    baseline, problems = Baseline().with_valid(raw)
    if problems:
        raise InputError(problems[0])
    return baseline


def _dump(baseline: Baseline) -> dict[str, Any]:
    settings = settings_of(Baseline)
    return {name: settings[name].to_json(value) for name, value in baseline.differences().items()}


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    baseline: Baseline | None = declare(
        None,
        Document(
            "Baseline",
            "A pinned GEMM, workload and server to compare with",
            kind=Baseline,
            load=_load,
            dump=_dump,
            describe=lambda baseline: f"{baseline.m}×{baseline.k}×{baseline.n}",
            files=lambda baseline: files_among(settings_of(Baseline), baseline.differences()),
        ),
    )
