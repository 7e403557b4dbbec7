"""The study, and what an opened cell of it replaced."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from majestic.core.checks import InputError
from majestic.core.settings import Document, declare, settings_of
from majestic.core.units import counted
from majestic.features.study import cell as cells
from majestic.features.study import entries as studies
from majestic.kit.settings import SharedSettings


def _without_jobs_of(study: studies.Study, file: object) -> studies.Study:
    return replace(study, jobs=tuple(job for job in study.jobs if file not in job.values()))


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    study: studies.Study | None = declare(
        None,
        Document(
            "Study",
            "Jobs, and options to weigh on them; none is the worked example",
            kind=studies.Study,
            load=studies.loaded,
            dump=studies.Study.dumped,
            describe=str,
            inner=lambda study: [cell for job in study.jobs for cell in job.items()],
            less=_without_jobs_of,
        ),
    )
    study_cell: cells.OpenedCell | None = declare(
        None,
        Document(
            "Opened cell of the study",
            "The settings that it replaced, which come back on returning to the study",
            kind=cells.OpenedCell,
            load=lambda raw: cells.loaded(raw, settings_of(SharedSettings)),
            dump=lambda cell: cell.dumped(settings_of(SharedSettings)),
            describe=lambda cell: f"earlier values of {counted(len(cell.values), 'setting')}",
        ),
    )

    def with_valid(self, values: Mapping[str, object]) -> tuple[Self, list[str]]:
        """A study loses only its bad cells."""
        if "study" not in values:
            return super().with_valid(values)
        values, faults = dict(values), list[str]()
        with suppress(InputError):  # What is no study at all is refused with the rest.
            values["study"], faults = studies.usable_part(values["study"])
        scenario, problems = super().with_valid(values)
        return scenario, problems + [f"study: {fault}" for fault in faults]
