"""One GEMM on one server: the model's inputs and hardware figures, as single checked values.

The user's figures and a fit are separate values, and neither ever changes the other. They lie in
layers, and reading a figure gives the topmost:

    the user's figures that were set after the fit (`over_fit` names them)
    the fit
    the user's other figures, or the defaults

`own` gives the user's figure, wherever it lies. `differences`, and so a link, has those.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from operator import attrgetter, itemgetter
from typing import Any, Self

import numpy as np

from majestic.core.checks import InputError, refusal, shown
from majestic.core.lazy import cached_property
from majestic.core.messages import Message
from majestic.core.settings import (
    Choices,
    Document,
    Flag,
    Limit,
    declare,
    defaults_of,
    limits_of,
    settings_of,
)
from majestic.server import Estimate, Hardware, RateTable, Tiling
from majestic.server.design import Design, check_tile_side, checked_design
from majestic.server.fit import FITTED
from majestic.server.fit.record import MACHINE, FitRecord, checksum, loaded
from majestic.server.hardware import HARDWARE, HARDWARE_SETTINGS, HardwareFigures
from majestic.server.inputs import IN_A_MODEL, INPUT_SETTINGS, SERVER_INPUTS, Inputs
from majestic.server.rates import COLUMNS, STAND_IN, columns_of
from majestic.server.search import TIE, require_room, search
from majestic.server.tiling import TILING

OPEN_INPUTS = tuple(name for name in SERVER_INPUTS if name not in ("aius", "allow_split"))
"""The inputs whose true value the vendor has not stated."""
WHAT_IFS = ("count", *IN_A_MODEL, *OPEN_INPUTS)
FIXED_COSTS = tuple(name for name in HARDWARE if limits_of(HARDWARE_SETTINGS[name]).unit == "ns")
"""The figures that are times. The vendor gives none, so each is 0 until it is set."""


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
        ),
    )
    over_fit: tuple[str, ...] | None = declare(
        None,
        Choices(
            "Yours over the fit",
            "Your own figures that are in force in place of the fit's; null is all that you give",
            {name: name for name in FITTED},
            none="all given",
        ),
    )

    def __post_init__(self) -> None:
        stored, settings = vars(self), settings_of(type(self))
        for name, default in defaults_of(type(self)).items():
            if stored[name] is not default:
                stored[name] = settings[name].parse(name, stored[name])
        # One state has one spelling, so that equal setups compare equal.
        if self.aius == self.aius_per_server:
            stored["aius"] = None
        if self.over_fit is not None:
            stored["over_fit"] = tuple(name for name in FITTED if name in self.over_fit)
            if self.fit is None or self.over_fit == self._given_figures():
                stored["over_fit"] = None
        for name in ("tile_m", "tile_n", "aius"):
            self._check_against_hardware(name, getattr(self, name))

    def __eq__(self, other: object) -> bool:
        """By what is stored: two setups may differ only under their fit."""
        stored = _stored_values(type(self))
        return type(other) is type(self) and stored(vars(self)) == stored(vars(other))

    def __hash__(self) -> int:
        return hash(_stored_values(type(self))(vars(self)))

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
        return type(self)(**(_stored_in(self, type(self)) | self._layered(changes)))

    def _layered(self, changes: dict[str, Any]) -> dict[str, Any]:
        """A fit goes over the user's figures, and a figure that differs from the fit's over it."""
        if "over_fit" in changes or changes.get("fit", self.fit) is None:
            return changes
        figures = {name: changes[name] for name in FITTED if name in changes}
        layered = {name: value for name, value in changes.items() if name not in figures}
        under = self
        if "fit" in changes:
            under = self.changed(fit=changes["fit"], over_fit=())
        over = set(under._over_fit)
        for name, given in figures.items():
            value = settings_of(Setup)[name].parse(name, given)
            if name == "rates" and value is None:
                layered[name] = None  # The table is removed, which uncovers the fit's rates.
                over.discard(name)
            elif value != under.usual(name):
                layered[name] = value
                over.add(name)
            elif name in over:
                over.remove(name)  # The what-if is taken back. A table is no what-if, and stays.
                if name != "rates":
                    layered[name] = getattr(Setup, name)
            elif "fit" in changes:
                layered[name] = value
        return layered | {"over_fit": tuple(over)}

    def with_valid(self, values: Mapping[str, object]) -> tuple[Self, list[Message]]:
        """A copy with every value that can be used, and a message for each that cannot."""
        if values.get("fit") is not None and "over_fit" not in values:
            given = [name for name in FITTED if values.get(name) is not None]
            values = {**values, "over_fit": given}
        # Hardware sets the limits of tiles and AIUs, and a fit is laid over all of the figures.
        turns = dict.fromkeys(HARDWARE, 0) | {"fit": 2, "over_fit": 3}
        result, problems = self, []
        for name in sorted(values, key=lambda name: turns.get(name, 1)):
            try:
                result = result.changed(**{name: values[name]})
            except InputError as error:
                problems.append(error.message)
        return result, problems

    def own(self, name: str) -> Any:
        """The user's own value of a setting, whether or not a fit lies over it."""
        return vars(self)[name]

    def _given_figures(self) -> tuple[str, ...]:
        return tuple(name for name in FITTED if self.own(name) != getattr(Setup, name))

    @cached_property
    def _over_fit(self) -> tuple[str, ...]:
        return self._given_figures() if self.over_fit is None else self.over_fit

    @cached_property
    def _fitted_machine(self) -> dict[str, Any]:
        if self.fit is None:
            return {}
        return dict(self.fit.values) | {"rates": self.fit.rates_over(self.own("rates"))}

    @property
    def under_fit(self) -> list[str]:
        """The user's figures that the fit hides, and that are in force again if it is removed."""
        return [name for name in self._given_figures() if getattr(self, name) != self.own(name)]

    def differences(self, other: "Setup | None" = None) -> dict[str, Any]:
        """This one's own values, where they differ from `other` or else from the defaults."""
        theirs = vars(other) if other else defaults_of(type(self))
        mine = vars(self)
        return {x: mine[x] for x in settings_of(type(other or self)) if mine[x] != theirs[x]}

    def usual(self, name: str) -> Any:
        """A setting's value with no what-if: the fit's, or else the default."""
        return self._fitted_machine.get(name, getattr(type(self), name))

    @property
    def changed_since_fit(self) -> list[str]:
        """The machine's settings that now differ from those of the fit."""
        if self.fit is None:
            return []
        changed = [name for name in MACHINE if getattr(self, name) != self.usual(name)]
        if self.fit.held_rates and self.fit.held_rates != checksum(self.rate_table):
            changed.append("rates")
        return changed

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
        return Estimate(self.design(**(self.tiling._asdict() | overrides)))

    def best(self, **overrides: Any) -> Estimate:
        """The best tiling; where nothing fits, the smallest, with `fits` false."""
        step: Any = overrides.get("tile_step", self.tile_step)
        return search(self.design(**(overrides | Tiling(step, step)._asdict())))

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

    def no_room(self) -> Message | None:
        """Why no tiling at all fits, if that is so."""
        try:
            require_room(self.design())
        except InputError as error:
            return error.message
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


class _InForce:
    """A setting that a fit can supply. It stores the user's figure, and reads as that in force."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, setup: Setup | None, kind: type) -> Any:
        if setup is None:
            return defaults_of(Setup)[self.name]
        if setup.fit is None or self.name in setup._over_fit:
            return setup.own(self.name)
        return setup.usual(self.name)

    def __set__(self, setup: Setup, value: Any) -> None:
        vars(setup)[self.name] = value


for _name in FITTED:
    setattr(Setup, _name, _InForce(_name))


_stored_values: Callable[[type], Callable[[Mapping[str, Any]], Any]] = cache(
    lambda kind: itemgetter(*settings_of(kind))
)


def _stored_in(setup: Setup, kind: type) -> dict[str, Any]:
    """The user's own value of each of the settings that this kind has."""
    return dict(zip(settings_of(kind), _stored_values(kind)(vars(setup)), strict=True))


@lru_cache(maxsize=64)
def _result_of(setup: Setup) -> Estimate:
    return setup.estimate()


def values_of(scenario: Setup) -> dict[str, Any]:
    """The server's settings as they are in force."""
    return {name: getattr(scenario, name) for name in settings_of(Setup)}


def setup_of(scenario: Setup, **changes: Any) -> Setup:
    """Only the settings that the server model reads, for a baseline or as a cache key."""
    return Setup(**(_stored_in(scenario, Setup) | scenario._layered(changes)))
