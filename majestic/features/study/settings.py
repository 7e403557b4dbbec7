"""The user's study."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from majestic.core.checks import InputError
from majestic.core.messages import Message, Name
from majestic.core.settings import Document, declare, files_among
from majestic.features.study import entries
from majestic.features.study.names import SETTINGS
from majestic.kit.settings import SharedSettings


def _files_of(study: entries.Study) -> list[tuple[Document, Any]]:
    return [file for job in study.jobs for file in files_among(SETTINGS, job)]


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    study: entries.Study | None = declare(
        None,
        Document(
            "Study",
            "Jobs, and options to weigh on them; none is the worked example",
            kind=entries.Study,
            load=entries.loaded,
            dump=entries.Study.dumped,
            describe=str,
            files=_files_of,
        ),
    )

    def with_valid(self, values: Mapping[str, object]) -> tuple[Self, list[Message]]:
        """A study loses only its bad cells."""
        if "study" not in values:
            return super().with_valid(values)
        values, faults = dict(values), list[str]()
        with suppress(InputError):  # What is no study at all is refused with the rest.
            values["study"], faults = entries.usable_part(values["study"])
        scenario, problems = super().with_valid(values)
        return scenario, problems + [Message(Name("study"), f": {fault}") for fault in faults]
