"""Where a screen's controls go."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

Draw: TypeAlias = Callable[[], None]


@dataclass(frozen=True)
class Layout:
    sidebar: Draw
    prepare: Draw | None = None
    """Runs before anything is computed."""
    above: Mapping[str, Draw] = field(default_factory=dict)
    below: Mapping[str, Draw] = field(default_factory=dict)
    """Controls above and below the content of the tabs with these keys."""
