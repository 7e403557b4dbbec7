"""The server's figures, each open to a what-if, and the totals that follow from them."""

from dataclasses import dataclass
from typing import Any

from majestic.core.checks import Values, common_shape, refusal, spread
from majestic.core.provenance import Figure, load_data
from majestic.core.settings import Number, declare, settings_of
from majestic.core.units import MIB
from majestic.server.rates import STAND_IN, RateTable

_DATA = load_data("server")
FIGURES = {name: Figure(**figure) for name, figure in _DATA["hardware"].items()}
PUBLISHED = {name: Figure(**figure) for name, figure in _DATA["published"].items()}
"""What the vendor has claimed since its calculator."""
OPEN_QUESTIONS: list[dict[str, Any]] = _DATA["open_questions"]

SCOPES = ("mind", "hex", "tile", "aiu", "server")
SCOPE_NAMES = dict(zip(SCOPES, ("MIND", "HEX", "majestic_tile", "AIU", "server"), strict=True))
MAX_AIUS = 64


def _figure(name: str, help: str, low: float, high: float, usual_range: Any = None) -> Any:
    figure = FIGURES[name]
    integral = isinstance(figure.value, int)
    setting = Number(
        figure.label, help, low, high, integral=integral, usual_range=usual_range, unit=figure.unit
    )
    return declare(figure.value, setting)


def _fixed_cost(label: str, help: str) -> Any:
    return declare(
        0.0,
        Number(label, help, low=0, high=1e12, integral=False, usual_range=(0, 65_536), unit="ns"),
    )


@dataclass(frozen=True, kw_only=True)
class HardwareFigures:
    """Declared once, as the inputs are, for `Hardware` and for a scenario."""

    cores_per_mind: Values = _figure("cores_per_mind", "The rate grows with them", 1, 64, (1, 16))
    minds_per_hex: Values = _figure("minds_per_hex", "They share one HEX's SRAM", 1, 16)
    hexes_per_tile: Values = _figure("hexes_per_tile", "HEXes in a majestic_tile", 1, 64, (1, 32))
    tiles_per_aiu: Values = _figure("tiles_per_aiu", "majestic_tiles in an AIU", 1, 16)
    aius_per_server: Values = _figure("aius_per_server", "AIUs in the server", 1, MAX_AIUS, (1, 32))
    clock_ghz: Values = _figure("clock_ghz", "Scales compute, not the links", 0.01, 100, (0.25, 4))
    bandwidth_gbps: Values = _figure("bandwidth_gbps", "Of one link", 0.001, 1e9, (8, 16_384))
    sram_mib: Values = _figure("sram_mib", "Holds a HEX's tiles", 0.01, 1024, (1, 128))
    sxm_mib: Values = _figure("sxm_mib", "What stays on chip between GEMMs", 0, 65_536, (4, 512))
    tiles_per_mind: Values = _figure("tiles_per_mind", "Tiles that a MIND holds", 1, 16, (1, 4))
    tile_step: Values = _figure(
        "tile_step", "A tile's sides are multiples of it", 16, 1024, (16, 512)
    )
    rate_scale: Values = declare(
        1.0,
        Number(
            "Rate scale",
            "A factor on every MACs/cycle figure",
            low=0.001,
            high=1000,
            integral=False,
            usual_range=(0.125, 8),
        ),
    )
    launch_ns: Values = _fixed_cost("Launch cost", "The fixed cost of one GEMM")
    pass_ns: Values = _fixed_cost("Pass cost", "The fixed cost of each pass")


HARDWARE_SETTINGS = settings_of(HardwareFigures)
HARDWARE = tuple(HARDWARE_SETTINGS)


@dataclass(frozen=True, kw_only=True)
class Hardware(HardwareFigures):
    """The vendor's figures unless overridden. Any number may be an array, to sweep it."""

    rates: RateTable = STAND_IN

    def __post_init__(self) -> None:
        if not isinstance(self.rates, RateTable):
            raise refusal("rates", "a RateTable", self.rates)
        for name, setting in HARDWARE_SETTINGS.items():
            if (value := getattr(self, name)) is not getattr(HardwareFigures, name):
                checked = setting.from_array(setting.to_array(name, value))
                object.__setattr__(self, name, spread(checked, checked.shape))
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


def checked_hardware(hardware: object) -> Hardware:
    """None is the vendor's."""
    if not isinstance(hardware, Hardware | None):
        raise refusal("hardware", "a Hardware", hardware)
    return hardware or VENDOR


def numbers_of(hardware: Hardware) -> dict[str, Values]:
    return {name: getattr(hardware, name) for name in HARDWARE}


def rate_factor(hardware: Hardware) -> Values:
    """The factor on the table's rates, which are for a MIND with the vendor's number of COREs."""
    return hardware.rate_scale * hardware.cores_per_mind / VENDOR.cores_per_mind


def minds_per_scope(hardware: Hardware) -> list[Values]:
    """MINDs that share one link, in the order of SCOPES."""
    h = hardware
    return [1, h.minds_per_hex, h.minds_per_tile, h.minds_per_aiu, h.minds_per_server]


VENDOR = Hardware()
