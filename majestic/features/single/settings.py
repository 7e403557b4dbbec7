"""The pass that the map of MINDs shows."""

from dataclasses import dataclass

from majestic.core.settings import Number, declare
from majestic.kit.settings import SharedSettings


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    shown_pass: int = declare(1, Number("Pass", "The pass that the AIU map shows", high=2**53))
