"""What describes one GEMM on one server, each field declared once with its range and help.

Link keys, scenario files, command-line flags and controls all come from these declarations. The
names and the defaults are part of format version 1: a link omits what is at its default.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

from majestic._checks import InputError, refusal, shown
from majestic.scenario.settings import Choice, Document, Flag, Number, declare, settings_of
from majestic.server import Estimate, Hardware, RateTable, estimate
from majestic.server.design import MEMORY_GBPS_RANGE, Design, check_tile_side, checked_design
from majestic.server.hardware import FIGURES, RANGES, SCOPE_NAMES, VENDOR
from majestic.server.rates import STAND_IN, TYPES
from majestic.server.search import require_room, search

TILING = ("tile_m", "tile_n", "tile_k")
WHAT_IFS = ("count", "overlap", "edge", "bandwidth_scope", "memory_gbps")
INPUTS = ("m", "k", "n", *TILING, "type_a", "type_b", "aius", *WHAT_IFS)
HARDWARE = tuple(RANGES)

TYPE_OPTIONS = {name: name for name in TYPES}


def _dimension(label: str, help: str) -> Any:
    return declare(256, Number(label, help, slider=(1, 65_536)))


def _figure(name: str, help: str, slider: tuple[float, float] | None = None) -> Any:
    label, unit = (
        (FIGURES[name].label, FIGURES[name].unit) if name in FIGURES else ("Rate scale", "")
    )
    setting = Number(label, help, *RANGES[name], unit=unit, slider=slider)
    return declare(getattr(VENDOR, name), setting)


def _load_rates(raw: object) -> RateTable:
    if not isinstance(raw, dict) or not {"name"} < raw.keys() <= {"name", "bf16", "fp8"}:
        raise refusal("a rate table", "an object with a name and bf16 or fp8 pairs", raw)
    return RateTable(**raw)


@dataclass(frozen=True, kw_only=True)
class Setup:
    m: int = _dimension("M", "Rows of A and C: the batch")
    k: int = _dimension("K", "The inner dimension: columns of A, rows of B")
    n: int = _dimension("N", "Columns of B and C")
    tile_m: int = declare(256, Number("Tile M", "Rows of an output tile", slider=(128, 1024)))
    tile_n: int = declare(256, Number("Tile N", "Columns of an output tile", slider=(128, 1024)))
    tile_k: int | None = declare(
        None,
        Number(
            "K chunk",
            "Stream K through SRAM in chunks this deep, while C stays resident",
            none="all",
            slider=(64, 8192),
        ),
    )
    auto_tiling: bool = declare(
        False, Flag("Automatic tiling", "Use the fastest tiling that fits, found for each shape")
    )
    type_a: str = declare("BF16", Choice("Type of A", "Compute is FP8 if A or B is", TYPE_OPTIONS))
    type_b: str = declare("BF16", Choice("Type of B", "Compute is FP8 if A or B is", TYPE_OPTIONS))
    aius: int | None = declare(
        None,
        Number("AIUs", "AIUs given to this GEMM", high=RANGES["aius_per_server"].high, none="all"),
    )
    count: int = declare(
        1,
        Number("Count", "GEMMs of this shape that share passes, as heads do", slider=(1, 4096)),
    )
    overlap: bool = declare(
        False, Flag("Overlap", "Transfer hides behind compute: the optimistic bound")
    )
    edge: str = declare(
        "pad",
        Choice(
            "Edge tiles",
            "pad: whole tiles are paid for. clip: a matrix smaller than its tile pays for itself",
            {"pad": "pad", "clip": "clip"},
        ),
    )
    bandwidth_scope: str = declare(
        "mind", Choice("One link per", "Who shares one link's bandwidth", SCOPE_NAMES)
    )
    memory_gbps: float | None = declare(
        None,
        Number(
            "Backing memory",
            "Backing-memory bandwidth per AIU; the vendor gives none",
            *MEMORY_GBPS_RANGE,
            integral=False,
            unit="GB/s",
            none="no limit",
            slider=(64, 65_536),
        ),
    )

    cores_per_mind: int = _figure("cores_per_mind", "The rate grows with them", (1, 16))
    minds_per_hex: int = _figure("minds_per_hex", "They share one HEX's SRAM")
    hexes_per_tile: int = _figure("hexes_per_tile", "HEXes in a majestic_tile", (1, 32))
    tiles_per_aiu: int = _figure("tiles_per_aiu", "majestic_tiles in an AIU")
    aius_per_server: int = _figure("aius_per_server", "AIUs in the server", (1, 32))
    clock_ghz: float = _figure("clock_ghz", "Scales compute, not the links", (0.25, 4))
    bandwidth_gbps: float = _figure("bandwidth_gbps", "Of one link", (8, 16_384))
    sram_mib: float = _figure("sram_mib", "Holds the buffers of a HEX's tiles", (1, 128))
    sxm_mib: float = _figure("sxm_mib", "Counts towards on-chip memory only", (4, 512))
    tiles_per_mind: int = _figure("tiles_per_mind", "Tiles whose buffers a MIND holds", (1, 4))
    tile_step: int = _figure("tile_step", "The unit of a tile's sides", (16, 512))
    rate_scale: float = _figure("rate_scale", "A factor on every MACs/cycle figure", (0.125, 8))
    rates: RateTable | None = declare(
        None,
        Document(
            "Rate table",
            "Your own MACs/cycle table, with the columns k, bf16 and fp8",
            kind=RateTable,
            load=_load_rates,
            dump=lambda table: {"name": table.name, "bf16": table.bf16, "fp8": table.fp8},
            describe=lambda table: table.name,
            none="stand-in",
        ),
    )

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if value is not declared.default:
                checked = declared.metadata["setting"].parse(declared.name, value)
                object.__setattr__(self, declared.name, checked)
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
        """A copy with `changes`. Tiles and AIUs that are not among them follow the hardware."""
        known = settings_of(type(self))
        for name in changes.keys() - known.keys():
            raise InputError(f"{shown(name)} is not a setting")
        if "tile_step" in changes:
            step = known["tile_step"].parse("tile_step", changes["tile_step"])
            for side in ("tile_m", "tile_n"):
                changes.setdefault(side, max(getattr(self, side) // step, 1) * step)
        if "aius_per_server" in changes and self.aius:
            most = known["aius_per_server"].parse("aius_per_server", changes["aius_per_server"])
            changes.setdefault("aius", min(self.aius, most))
        return replace(self, **changes)

    def salvaged(self, values: Mapping[str, object]) -> tuple[Self, list[str]]:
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
        return {
            f.name: getattr(self, f.name)
            for f in fields(other or self)
            if getattr(self, f.name) != (getattr(other, f.name) if other else f.default)
        }

    def display(self, name: str) -> str:
        return settings_of(type(self))[name].display(getattr(self, name))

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
        """The arguments of `majestic.estimate`. Overrides may be arrays, and hardware figures."""
        figures = {name: overrides.pop(name) for name in HARDWARE if name in overrides}
        hardware = replace(self.hardware, **figures) if figures else self.hardware
        return {name: getattr(self, name) for name in INPUTS} | overrides | {"hardware": hardware}

    def design(self, **overrides: Any) -> Design:
        return checked_design(**self.inputs(**overrides))

    def estimate(self, **overrides: Any) -> Estimate:
        """Honours automatic tiling, unless the overrides give a tiling of their own."""
        if self.auto_tiling and overrides.keys().isdisjoint(TILING):
            return self.best(**overrides)
        held = {name: getattr(self.result, name) for name in TILING} if self.auto_tiling else {}
        return estimate(**self.inputs(**held | overrides))

    def best(self, **overrides: Any) -> Estimate:
        """The best tiling; where nothing fits, the smallest, with `fits` false."""
        step = overrides.get("tile_step", self.tile_step)
        return search(self.design(**overrides | {"tile_m": step, "tile_n": step}))

    def no_room(self) -> str | None:
        """Why no tiling at all fits, if that is so."""
        try:
            require_room(self.design())
        except InputError as error:
            return str(error)
        return None

    @cached_property
    def result(self) -> Estimate:
        return self.estimate()


def values_of(scenario: Setup) -> dict[str, Any]:
    return {name: getattr(scenario, name) for name in settings_of(Setup)}


def setup_of(scenario: Setup, **changes: Any) -> Setup:
    """Only what the server model reads: a baseline, or a cache key that other screens miss."""
    return Setup(**values_of(scenario) | changes)


def tiling_changes(tile_m: int, tile_n: int, tile_k: int, k: int) -> dict[str, Any]:
    """The changes that give a scenario this tiling."""
    chunk = None if tile_k == k else tile_k
    return {"tile_m": tile_m, "tile_n": tile_n, "tile_k": chunk, "auto_tiling": False}


def tiling_of(result: Estimate) -> dict[str, Any]:
    return tiling_changes(result.tile_m, result.tile_n, result.tile_k, result.k)
