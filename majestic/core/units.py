"""Numbers as the product prints them: three significant figures and a unit that suits."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

MIB = 2**20
GIB = 2**30

_TIME_UNITS = ((1, "ns"), (1e3, "µs"), (1e6, "ms"), (1e9, "s"))
_BYTE_UNITS = ((1, "B"), (2**10, "KiB"), (MIB, "MiB"), (GIB, "GiB"), (2**40, "TiB"))
_BANDWIDTH_UNITS = ((1e-3, "MB/s"), (1, "GB/s"), (1e3, "TB/s"), (1e6, "PB/s"))
_PREFIXES = tuple(
    (1000.0**power, prefix) for power, prefix in enumerate(["", "k", "M", "G", "T", "P", "E"])
)


def sig(value: float) -> str:
    """46.6, 0.0123, 1,365: three figures, but whole digits are kept below a million."""
    if 999.5 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    mantissa, _, exponent = f"{value:.3g}".partition("e")
    if not exponent:
        return mantissa
    power = str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{mantissa}×10{power}"


def at_least(value: float) -> float:
    """Rounded up to three figures, for advice that holds from `value` on."""
    return float(Context(3, ROUND_CEILING).create_decimal(f"{value:.12g}"))


def at_most(value: float) -> float:
    return float(Context(3, ROUND_FLOOR).create_decimal(f"{value:.12g}"))


def typed(value: float) -> str:
    """With all digits and no exponent, so that it can be typed into a box or a flag: 1,340,000."""
    return f"{value:,.12f}".rstrip("0").rstrip(".") if value < 1 else f"{value:,.15g}"


def _unit(value: float, units: Sequence[tuple[float, str]]) -> tuple[float, str]:
    for unit in reversed(units):
        if value >= unit[0] * 0.9995:
            break
    return unit


def _scaled(value: float, units: Sequence[tuple[float, str]]) -> str:
    size, name = _unit(value, units)
    return f"{sig(value / size)} {name}"


def time_unit(ns: float) -> tuple[float, str]:
    """The unit for times near this one, as (nanoseconds in it, name)."""
    return _unit(ns, _TIME_UNITS)


def size_unit(n_bytes: float) -> tuple[float, str]:
    return _unit(n_bytes, _BYTE_UNITS)


def duration(ns: float) -> str:
    return _scaled(ns, _TIME_UNITS)


def size(n_bytes: float) -> str:
    return _scaled(n_bytes, _BYTE_UNITS)


def bandwidth(gbps: float) -> str:
    return _scaled(gbps, _BANDWIDTH_UNITS)


def amount(value: float) -> str:
    """With an SI prefix: 137e9 is "137 G"."""
    return sig(float(value)) if value >= 1e21 else _scaled(value, _PREFIXES).strip()


def percent(share: float) -> str:
    return f"{sig(100 * share)}%"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves names such as MIND and kW as they are."""
    return text[0].upper() + text[1:]


def counted(count: int, noun: str, plural: str = "") -> str:
    number = f"{count:,}" if count < 10**9 else sig(float(count))
    if count == 1:
        return f"{number} {noun}"
    return f"{number} {plural or noun + 's'}"
