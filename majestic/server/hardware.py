"""The server's figures, each open to a what-if, and the totals that follow from them."""

from dataclasses import dataclass, fields
from typing import NamedTuple

from majestic._checks import Values, common_shape, number, refusal, spread, whole
from majestic._provenance import Figure, load_data
from majestic._units import MIB
from majestic.server.rates import STAND_IN, RateTable

_DATA = load_data("server")
FIGURES = {name: Figure(**figure) for name, figure in _DATA["hardware"].items()}
READINGS: list[dict[str, str]] = _DATA["readings"]

SCOPES = ("mind", "hex", "tile", "aiu", "server")
SCOPE_NAMES = dict(zip(SCOPES, ("MIND", "HEX", "majestic_tile", "AIU", "server"), strict=True))


class Range(NamedTuple):
    low: float
    high: float
    integral: bool = False


RANGES = {
    "cores_per_mind": Range(1, 64, integral=True),
    "minds_per_hex": Range(1, 16, integral=True),
    "hexes_per_tile": Range(1, 64, integral=True),
    "tiles_per_aiu": Range(1, 16, integral=True),
    "aius_per_server": Range(1, 64, integral=True),
    "clock_ghz": Range(0.01, 100),
    "bandwidth_gbps": Range(0.001, 1e9),
    "sram_mib": Range(0.01, 1024),
    "sxm_mib": Range(0, 65536),
    "tiles_per_mind": Range(1, 16, integral=True),
    "tile_step": Range(16, 1024, integral=True),
    "rate_scale": Range(0.001, 1000),
}


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """The vendor's figures unless overridden. Any number may be an array, to sweep it."""

    cores_per_mind: Values = FIGURES["cores_per_mind"].value
    minds_per_hex: Values = FIGURES["minds_per_hex"].value
    hexes_per_tile: Values = FIGURES["hexes_per_tile"].value
    tiles_per_aiu: Values = FIGURES["tiles_per_aiu"].value
    aius_per_server: Values = FIGURES["aius_per_server"].value
    clock_ghz: Values = FIGURES["clock_ghz"].value
    bandwidth_gbps: Values = FIGURES["bandwidth_gbps"].value
    sram_mib: Values = FIGURES["sram_mib"].value
    sxm_mib: Values = FIGURES["sxm_mib"].value
    tiles_per_mind: Values = FIGURES["tiles_per_mind"].value
    tile_step: Values = FIGURES["tile_step"].value
    rate_scale: Values = 1.0
    rates: RateTable = STAND_IN

    def __post_init__(self) -> None:
        if not isinstance(self.rates, RateTable):
            raise refusal("rates", "a RateTable", self.rates)
        for field in fields(self):
            value = getattr(self, field.name)
            if value is field.default or field.name not in RANGES:
                continue
            low, high, integral = RANGES[field.name]
            if integral:
                checked = whole(field.name, value, int(low), int(high)).astype(int)
            else:
                checked = number(field.name, value, low, high)
            object.__setattr__(self, field.name, spread(checked, checked.shape))
        common_shape(**numbers_of(self))

    @property
    def minds_per_tile(self) -> Values:
        return self.minds_per_hex * self.hexes_per_tile

    @property
    def hexes_per_aiu(self) -> Values:
        return self.hexes_per_tile * self.tiles_per_aiu

    @property
    def minds_per_aiu(self) -> Values:
        return self.minds_per_tile * self.tiles_per_aiu

    @property
    def minds_per_server(self) -> Values:
        return self.minds_per_aiu * self.aius_per_server

    @property
    def cores_per_server(self) -> Values:
        return self.minds_per_server * self.cores_per_mind

    @property
    def tiles_per_hex(self) -> Values:
        """Output tiles whose buffers one HEX's SRAM holds."""
        return self.tiles_per_mind * self.minds_per_hex

    @property
    def sram_bytes(self) -> Values:
        return self.sram_mib * MIB

    @property
    def sram_mib_per_aiu(self) -> Values:
        return self.sram_mib * self.hexes_per_aiu

    @property
    def sxm_mib_per_aiu(self) -> Values:
        return self.sxm_mib * self.tiles_per_aiu


def numbers_of(hardware: Hardware) -> dict[str, Values]:
    return {name: getattr(hardware, name) for name in RANGES}


def rate_factor(hardware: Hardware) -> Values:
    """What the table's rates are multiplied by: the table describes the vendor's MIND."""
    return hardware.rate_scale * hardware.cores_per_mind / VENDOR.cores_per_mind


def minds_per_scope(hardware: Hardware) -> list[Values]:
    """MINDs that share one link, in the order of SCOPES."""
    h = hardware
    return [1, h.minds_per_hex, h.minds_per_tile, h.minds_per_aiu, h.minds_per_server]


VENDOR = Hardware()
