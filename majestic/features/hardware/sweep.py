"""Grids over any inputs or hardware figures, from ranges as people type them."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from majestic.core.checks import InputError, Values, refusal, shown, typed_number
from majestic.core.messages import Message, Name
from majestic.core.settings import Choice, Limit, Number, log_stops, settings_of
from majestic.server import Estimate
from majestic.server.setup import Setup
from majestic.server.tiling import TILING

MAX_APP_POINTS = 2_000_000
MAX_CLI_POINTS = 100_000_000
SYNTAX = "a list (8,12,16), first:last:step (128:1024:128) or first:last:xFACTOR (1:4096:x2)"

_CHUNK_POINTS = 100_000
_MAX_GEOMETRIC_STEPS = 1_000_000
_AUTO_STEPS_EACH_WAY = 5
_THOUSANDS = re.compile(r"\b[1-9]\d?(,\d{3})+\b")
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


@dataclass(frozen=True)
class SweepAxis:
    """Its values come by position, so a range of a hundred million takes no memory."""

    name: str
    length: int
    at: Callable[[Values], Values]

    @staticmethod
    def of(name: str, values: Sequence[Any]) -> "SweepAxis":
        return SweepAxis(name, len(values), np.array(values).__getitem__)

    def thinned(self, most: int) -> Values:
        return self.at(np.unique(np.linspace(0, self.length - 1, most).round().astype(np.int64)))


def reads_two_ways(text: str) -> bool:
    """Whether a list might be one number with commas, as `14,336` is and `64,128,256` is not."""
    if not _GROUPED.fullmatch(text.strip()) or ",0" in text:
        return False
    items = [int(item) for item in text.split(",")]
    return len(items) == 2 or items not in (sorted(items), sorted(items, reverse=True))


def list_warning(name: str, text: str) -> str:
    return f"{name} {text} is read as a list. For one number, write {text.replace(',', '')}."


def parse_axis(name: str, text: str) -> SweepAxis:
    setting = settings_of(Setup)[name]
    if isinstance(setting, Number) and ":" in text:
        return _range(name, setting, text)
    values = [setting.parse(name, item) for item in _items(name, text)]
    return SweepAxis.of(
        name, [*map(setting.in_force, values)] if isinstance(setting, Limit) else values
    )


def _items(name: str, text: str) -> list[str]:
    """A comma separates values, unless it can only be the one in a number such as 1,024."""
    if _GROUPED.fullmatch(text.strip()) and ",0" in text:
        return [text]
    if len(spaced := re.split(r";|,\s+|(?<=\d)\s+(?=\d)", text.strip())) > 1:
        groups = ([x] if _THOUSANDS.fullmatch(x) else _items(name, x) for x in spaced)
        return [item for group in groups for item in group]
    items = re.split(r",(?!0\d\d\b)", text)
    numbers = [typed_number(item) for item in items]
    is_in_order = numbers in (sorted(numbers), sorted(numbers, reverse=True))
    if not (is_in_order or _GROUPED.fullmatch(text.strip())) and _THOUSANDS.search(text):
        cause = (
            "reads two ways, since a comma may part values or thousands. "
            "Put a space after each comma that parts values"
        )
        raise InputError(Message(Name(name), f" {shown(text)} {cause}"))
    return items


def _range(name: str, setting: Number, text: str) -> SweepAxis:
    parts = [part.strip().lower() for part in text.split(":")]
    if len(parts) > 3 or not all(parts):
        raise refusal(name, SYNTAX, text)
    first, last = (setting.parse(name, part) for part in parts[:2])
    step_text = parts[2] if len(parts) == 3 else "1"
    geometric = step_text.startswith(("x", "*"))
    step = typed_number(step_text[1:] if geometric else step_text)
    idle_step = 1 if geometric else 0
    rises = first is not None and last is not None and first <= last < math.inf
    if not (rises and idle_step < step < math.inf):
        raise refusal(name, f"{SYNTAX}, and rising", text)
    if geometric and first == 0:
        raise refusal(name, "a range that starts above 0, to grow by a factor", text)
    if setting.integral and not geometric and not step.is_integer():
        raise refusal(name, "a range with a whole step", text)
    steps = (math.log(last / first, step) if geometric else (last - first) / step) + 1e-9
    most = _MAX_GEOMETRIC_STEPS if geometric else MAX_CLI_POINTS
    if steps >= most:
        raise refusal(name, f"a range within the limit of {most:,} points", text)
    if geometric:
        values = np.minimum(first * step ** np.arange(int(steps) + 1.0), last)
        return SweepAxis.of(
            name, np.unique(values.round() if setting.integral else values).tolist()
        )
    return SweepAxis(
        name, int(steps) + 1, lambda i: np.minimum(np.round(first + i * step, 9), last)
    )


def axis_around(setup: Setup, name: str) -> SweepAxis:
    """Round values on both sides of the current one, or every option."""
    setting, now = settings_of(Setup)[name], setup.in_force(name)
    if isinstance(setting, Choice):
        return SweepAxis.of(name, list(setting.options))
    if not isinstance(setting, Number):
        return SweepAxis.of(name, [False, True])
    stops: Sequence[float]
    if name == "aius":
        return SweepAxis.of(name, range(1, setup.aius_per_server + 1))
    if name == "b_on_chip":
        return SweepAxis.of(name, sorted({now, *(eighths / 8 for eighths in range(9))}))
    if name in ("tile_m", "tile_n"):
        stops = range(setup.tile_step, 9 * setup.tile_step, setup.tile_step)
    elif name == "tile_step":
        stops = [2**power for power in range(4, 11)]
        if not setup.auto_tiling:
            stops = [step for step in stops if math.gcd(setup.tile_m, setup.tile_n) % step == 0]
    else:
        low = (setup.aius or 1) if name == "aius_per_server" else max(setting.low, 0.125)
        stops = log_stops(low, setting.high, integral=setting.integral, per_octave=2)
    if not now or now == math.inf:
        now = setup.k if name == "tile_k" else 2048
    below, above = [s for s in stops if s < now], [s for s in stops if s > now]
    return SweepAxis.of(
        name, [*below[-_AUTO_STEPS_EACH_WAY:], now, *above[: _AUTO_STEPS_EACH_WAY + 1]]
    )


def count_points(axes: Sequence[SweepAxis], limit: int) -> int:
    points = math.prod(axis.length for axis in axes)
    if points > limit:
        sizes = Message.joined(
            " × ", [Message(f"{axis.length:,} of ", Name(axis.name)) for axis in axes]
        )
        raise InputError(
            Message(f"The sweep has {points:,} points (", sizes, f"), past the limit of {limit:,}")
        )
    return points


def check_axes(setup: Setup, values: Mapping[str, Values]) -> None:
    if setup.auto_tiling and "tile_step" in values and not values.keys().isdisjoint(TILING):
        raise InputError(
            Message("With automatic tiling, sweep ", Name("tile_step"), " or a tile side, not both")
        )


def evaluate(setup: Setup, values: Mapping[str, Values]) -> Estimate:
    """A swept tile side overrides automatic tiling; the other sides stay as the search chose."""
    check_axes(setup, values)
    return setup.estimate(**values)


def chunks(setup: Setup, axes: Sequence[SweepAxis]) -> Iterator[Estimate]:
    """The whole grid in order, the last axis fastest, in pieces of bounded size."""
    lengths = [axis.length for axis in axes]
    points = math.prod(lengths)
    for start in range(0, points, _CHUNK_POINTS):
        where = np.unravel_index(np.arange(start, min(start + _CHUNK_POINTS, points)), lengths)
        yield evaluate(setup, {axis.name: axis.at(i) for axis, i in zip(axes, where, strict=True)})
