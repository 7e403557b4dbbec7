"""One GEMM on one server: the model's inputs and hardware figures, as single checked values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import attrgetter
from typing import Any, Self

import numpy as np

from majestic.core.checks import InputError, refusal, shown
from majestic.core.lazy import cached_property
from majestic.core.settings import Document, Flag, Limit, declare, defaults_of, settings_of
from majestic.server import Estimate, Hardware, RateTable, Tiling
from majestic.server.design import Design, check_tile_side, checked_design
from majestic.server.fit import FITTED
from majestic.server.fit.record import MACHINE, FitRecord, loaded
from majestic.server.hardware import HARDWARE, HardwareFigures
from majestic.server.inputs import INPUT_SETTINGS, SERVER_INPUTS, Inputs
from majestic.server.rates import COLUMNS, STAND_IN, columns_of
from majestic.server.search import TIE, require_room, search
from majestic.server.tiling import TILING

READINGS = tuple(name for name in SERVER_INPUTS if name not in ("aius", "allow_split"))
"""The inputs whose true value the vendor has not stated."""
WHAT_IFS = ("count", "b_on_chip", *READINGS)
FIXED_COSTS = ("launch_ns", "pass_ns")


def _load_rates(raw: object) -> RateTable:
    if not isinstance(raw, dict) or not {"name"} < raw.keys() <= {"name", *COLUMNS}:
        raise refusal("a rate table", "an object with a name and bf16 or fp8 pairs", raw)
    return RateTable(**raw)


@dataclass(frozen=True, kw_only=True)
class Setup(HardwareFigures, Inputs):
    auto_tiling: bool = declare(
        False, Flag("Automatic tiling", "Use the fastest tiling that fits, found for each shape")
    )
    rates: RateTable | None = declare(
        None,
        Document(
            "Rate table",
            "Your own MACs/cycle table, with the column k and one for each type",
            kind=RateTable,
            load=_load_rates,
            dump=lambda table: {"name": table.name, **columns_of(table)},
            describe=lambda table: table.name,
            none="stand-in",
        ),
    )
    fit: FitRecord | None = declare(
        None,
        Document(
            "Fit",
            "What a fit to your timings found, and how far it holds; never the timings",
            kind=FitRecord,
            load=lambda raw: loaded(raw, settings_of(Setup)),
            dump=lambda record: record.dumped(settings_of(Setup)),
            describe=str,
            on_removal=lambda setup: setup.before_fit,
            inner=lambda record: (*record.values, *record.replaced),
            less=FitRecord.without,
        ),
    )

    def __post_init__(self) -> None:
        mine, settings = vars(self), settings_of(type(self))
        for name, default in defaults_of(type(self)).items():
            if mine[name] is not default:
                mine[name] = settings[name].parse(name, mine[name])
        if self.aius == self.aius_per_server:
            object.__setattr__(self, "aius", None)
        for name in ("tile_m", "tile_n", "aius"):
            self._check_against_hardware(name, getattr(self, name))

    def _check_against_hardware(self, name: str, value: Any) -> None:
        if name in ("tile_m", "tile_n") and value % self.tile_step:
            check_tile_side(name, value, self.tile_step)
        if name == "aius" and value is not None and value > self.aius_per_server:
            raise refusal(name, f"a whole number from 1 to {self.aius_per_server}", value)

    def changed(self, **changes: Any) -> Self:
        """A copy with `changes`. Tiles and AIUs not among them are adjusted to suit new hardware.

        Turning automatic tiling off keeps the tiling in use.
        """
        known = settings_of(type(self))
        for name in changes.keys() - known.keys():
            raise InputError(f"{shown(name)} is not a setting")
        if self.auto_tiling and changes == {"auto_tiling": False} and not self.no_room():
            changes = self.tiling.changes
        if "tile_step" in changes:
            step = known["tile_step"].parse("tile_step", changes["tile_step"])
            for side in ("tile_m", "tile_n"):
                changes.setdefault(side, max(getattr(self, side) // step, 1) * step)
        if "aius_per_server" in changes and self.aius:
            most = known["aius_per_server"].parse("aius_per_server", changes["aius_per_server"])
            changes.setdefault("aius", min(self.aius, most))
        return replace(self, **changes)

    def with_valid(self, values: Mapping[str, object]) -> tuple[Self, list[str]]:
        """A copy with every value that can be used, and a message for each that cannot."""
        result, problems = self, []
        # Hardware goes first, since it sets the limits of tiles and AIUs.
        for name in sorted(values, key=lambda name: name not in HARDWARE):
            try:
                result = result.changed(**{name: values[name]})
            except InputError as error:
                problems.append(str(error))
        return result, problems

    def differences(self, other: "Setup | None" = None) -> dict[str, Any]:
        """This one's values, where they differ from `other` or else from the defaults."""
        theirs = vars(other) if other else defaults_of(type(self))
        mine = vars(self)
        return {x: mine[x] for x in settings_of(type(other or self)) if mine[x] != theirs[x]}

    def usual(self, name: str) -> Any:
        """A setting's value with no what-if: the fit's, or else the default."""
        return dict(self.fit.values if self.fit else ()).get(name, getattr(type(self), name))

    @property
    def changed_since_fit(self) -> list[str]:
        """The machine's settings that now differ from those of the fit."""
        return [name for name in MACHINE if self.fit and getattr(self, name) != self.usual(name)]

    @property
    def before_fit(self) -> dict[str, Any]:
        """The changes that undo the fit. Inputs that the user has changed since are left alone."""
        replaced = dict(self.fit.replaced if self.fit else ())
        untouched = (name for name in FITTED if name not in self.changed_since_fit)
        return {name: replaced.get(name, getattr(Setup, name)) for name in untouched}

    @property
    def settled(self) -> tuple[str, ...]:
        """The inputs that the fit determined, and that have not been changed since."""
        decided = self.fit.settled if self.fit else ()
        return tuple(name for name in decided if name not in self.changed_since_fit)

    def display(self, name: str) -> str:
        return settings_of(type(self))[name].display(getattr(self, name))

    def in_force(self, name: str) -> Any:
        """A setting's value, with the published figure spelled out where None stands for it."""
        setting, value = settings_of(type(self))[name], getattr(self, name)
        return setting.in_force(value) if isinstance(setting, Limit) else value

    @property
    def total_memory_gbps(self) -> float:
        """Over all the AIUs in use."""
        return float(self.in_force("memory_gbps") * self.aius_in_use)

    @property
    def aius_in_use(self) -> int:
        return self.aius or self.aius_per_server

    @property
    def rate_table(self) -> RateTable:
        return self.rates or STAND_IN

    @cached_property
    def hardware(self) -> Hardware:
        return Hardware(**{name: getattr(self, name) for name in HARDWARE}, rates=self.rate_table)

    def inputs(self, **overrides: Any) -> dict[str, Any]:
        """The model's arguments. Overrides may be arrays, and hardware figures."""
        figures = {name: overrides.pop(name) for name in HARDWARE if name in overrides}
        hardware = replace(self.hardware, **figures) if figures else self.hardware
        own = {name: getattr(self, name) for name in INPUT_SETTINGS}
        return own | overrides | {"hardware": hardware}

    def design(self, **overrides: Any) -> Design:
        return checked_design(**self.inputs(**overrides))

    def estimate(self, **overrides: Any) -> Estimate:
        """Honours automatic tiling, unless the overrides give part of a tiling of their own."""
        if self.auto_tiling and overrides.keys().isdisjoint(TILING):
            return self.best(**overrides)
        return Estimate(self.design(**self.tiling._asdict() | overrides))

    def best(self, **overrides: Any) -> Estimate:
        """The best tiling; where nothing fits, the smallest, with `fits` false."""
        step: Any = overrides.get("tile_step", self.tile_step)
        return search(self.design(**overrides | Tiling(step, step)._asdict()))

    def best_or_own(self, **overrides: Any) -> Estimate:
        """As `best`, or the user's own tiling where that is faster: no search tries them all."""
        found = self.best(**overrides)
        if self.auto_tiling:
            return found
        own = self.design(**overrides)
        others = [Estimate(own)]
        if self.split_k > 1:
            others.insert(0, search(own.given(allow_split=False)))
        for other in others:
            wins = other.fits & (other.total_ns * TIE < found.total_ns)
            tiling = {x: np.where(wins, getattr(other, x), getattr(found, x)) * 1.0 for x in TILING}
            found = Estimate(own.given(**tiling))
        return found

    def no_room(self) -> str | None:
        """Why no tiling at all fits, if that is so."""
        try:
            require_room(self.design())
        except InputError as error:
            return str(error)
        return None

    @cached_property
    def result(self) -> Estimate:
        """Cached across all scenarios that have the same setup."""
        return _result_of(setup_of(self))

    @cached_property
    def tiling(self) -> Tiling:
        """The tiling in use, whether automatic or set by the user."""
        if self.auto_tiling:
            return Tiling.of(self.result)
        return Tiling(*attrgetter(*TILING)(self))


@lru_cache(maxsize=64)
def _result_of(setup: Setup) -> Estimate:
    return setup.estimate()


def values_of(scenario: Setup) -> dict[str, Any]:
    return {name: getattr(scenario, name) for name in settings_of(Setup)}


def setup_of(scenario: Setup, **changes: Any) -> Setup:
    """Only the settings that the server model reads, for a baseline or as a cache key."""
    return Setup(**values_of(scenario) | changes)
