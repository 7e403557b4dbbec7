"""Kinds of setting. Each knows its label, range and help, and how to read and write its value."""

import math
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from majestic.core import checks
from majestic.core.checks import InputError, refusal
from majestic.core.messages import Name

MAX_TEXT_LENGTH = 200


@dataclass(frozen=True)
class Setting:
    label: str
    help: str
    _: KW_ONLY
    unit: str = ""
    none: str = ""
    """The word for None, as in "all" or "no limit"; empty where a value is required."""

    @property
    def title(self) -> str:
        """The label with its unit."""
        return f"{self.label} ({self.unit})" if self.unit else self.label

    def parse(self, name: str, raw: object) -> Any:
        """The checked value, from a Python value or from text as a link or a person gives it."""
        if self.none and self._means_none(raw):
            return None
        return self._parse(name, raw)

    def _means_none(self, raw: object) -> bool:
        if isinstance(raw, str):
            return raw.strip().lower() in ("", "none", self.none)
        return raw is None

    def _parse(self, name: str, raw: object) -> Any:
        return self.from_array(self.to_array(name, _single(name, raw))).item()

    def to_array(self, name: str, raw: object) -> NDArray[Any]:
        """Check one value or many, and give the array that the models compute with."""
        raise NotImplementedError

    def from_array(self, values: NDArray[Any]) -> NDArray[Any]:
        return values

    def to_json(self, value: Any) -> Any:
        return value

    def to_text(self, value: Any) -> str:
        """As a link holds it."""
        return "none" if value is None else str(value)

    def display(self, value: Any) -> str:
        """As a person reads it."""
        return self.none if value is None else f"{self.to_text(value)} {self.unit}".strip()

    def display_named(self, value: Any) -> str:
        return f"{self.label} {self.display(value)}"


def declare(default: Any, setting: Setting) -> Any:
    """A field of a dataclass of settings."""
    return field(default=default, metadata={"setting": setting})


@cache
def _declared(kind: type) -> tuple[Mapping[str, Setting], Mapping[str, Any]]:
    settings = {each.name: each.metadata["setting"] for each in fields(kind)}
    return settings, {each.name: each.default for each in fields(kind)}


def settings_of(kind: type) -> Mapping[str, Setting]:
    """By name, those of a dataclass whose fields are all made by `declare`."""
    settings, _ = _declared(kind)
    return settings


def defaults_of(kind: type) -> Mapping[str, Any]:
    _, defaults = _declared(kind)
    return defaults


def own_settings(kind: type) -> list[str]:
    """The names of those that it declares itself, and does not inherit."""
    return [*kind.__annotations__]


def _single(name: str, raw: object) -> object:
    if isinstance(raw, Sized) and not isinstance(raw, str | bytes):
        raise refusal(name, "a single value", raw)
    return raw


@dataclass(frozen=True)
class Number(Setting):
    low: float = 1
    high: float = checks.MAX_DIMENSION
    integral: bool = True
    usual_range: tuple[float, float] | None = None
    """Where most values lie, if that is narrower than `low` to `high`. It limits nothing."""

    def to_array(self, name: str, raw: object) -> NDArray[Any]:
        """None, where it is allowed, becomes infinity: no limit."""
        if not self.none or (isinstance(raw, np.ndarray) and raw.dtype != object):
            return self._checked(name, raw)
        if raw is None:
            return np.array(np.inf)
        given = np.array(raw, dtype=object)
        absent = np.equal(given, np.array(None))
        return np.where(absent, np.inf, self._checked(name, np.where(absent, self.low, given)))

    def _checked(self, name: str, raw: object) -> NDArray[Any]:
        if self.integral:
            return checks.whole(name, raw, int(self.low), int(self.high))
        return checks.number(name, raw, self.low, self.high)

    def from_array(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.none and np.isinf(values).any():
            return np.where(np.isinf(values), np.array(None), values)
        return values.astype(np.int64) if self.integral else values

    def to_text(self, value: float | None) -> str:
        return super().to_text(value).removesuffix(".0")


UNLIMITED = "unlimited"


@dataclass(frozen=True, kw_only=True)
class Limit(Number):
    """A capacity or bandwidth. None means the published figure, and infinity means no limit."""

    published: float
    integral: bool = False
    none: str = "published"

    def in_force(self, value: float | None) -> float:
        return self.published if value is None else value

    def to_array(self, name: str, raw: object) -> NDArray[Any]:
        if raw is None:
            return np.array(self.published)
        is_numeric = isinstance(raw, float | np.ndarray) and np.asarray(raw).dtype.kind in "iuf"
        given = np.asarray(raw) if is_numeric else np.array(raw, dtype=object)
        if not is_numeric:
            given = np.asarray(np.frompyfunc(self._spelled_out, 1, 1)(given), dtype=object)
        lifted = given == math.inf
        finite = np.where(lifted, self.low, given)
        checked = checks.number(name, finite, self.low, self.high, or_word=UNLIMITED)
        return np.where(lifted, np.inf, checked)

    def _spelled_out(self, raw: object) -> object:
        word = raw.strip().lower() if isinstance(raw, str) else ""
        if raw is None or word in ("none", self.none):
            return self.published
        return math.inf if word in (UNLIMITED, "no limit", "inf") else raw

    def from_array(self, values: NDArray[Any]) -> NDArray[Any]:
        return values

    def to_json(self, value: float | None) -> Any:
        return UNLIMITED if value == math.inf else value

    def to_text(self, value: float | None) -> str:
        return UNLIMITED if value == math.inf else super().to_text(value)

    def display(self, value: float | None) -> str:
        if value is None:
            return f"{self.published:,.0f} {self.unit}, as {self.none}"
        return UNLIMITED if value == math.inf else super().display(value)


def limits_of(setting: Setting) -> Number:
    assert isinstance(setting, Number)
    return setting


@dataclass(frozen=True)
class Flag(Setting):
    def to_array(self, name: str, raw: object) -> NDArray[Any]:
        return checks.flag(name, raw)

    def to_text(self, value: bool) -> str:
        return str(value).lower()

    def display(self, value: bool) -> str:
        return "on" if value else "off"


@dataclass(frozen=True)
class Choice(Setting):
    options: Mapping[str, str] = field(default_factory=dict)
    """Each value with its label."""

    def _parse(self, name: str, raw: object) -> Any:
        return checks.option(name, raw, tuple(self.options))

    def to_array(self, name: str, raw: object) -> NDArray[Any]:
        """Positions among the options."""
        return checks.choice(name, raw, tuple(self.options))

    def from_array(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.array(list(self.options))[values])

    def display(self, value: Any) -> str:
        return self.none if value is None else self.options[value]


@dataclass(frozen=True)
class Choices(Choice):
    def _means_none(self, raw: object) -> bool:
        """The text "none" is the empty list here."""
        return raw is None

    def _parse(self, name: str, raw: object) -> tuple[str, ...]:
        if isinstance(raw, str):
            raw = [] if raw.strip().lower() in ("", "none") else raw.split(",")
        if not isinstance(raw, list | tuple):
            raise refusal(name, f"a list from {', '.join(self.options)}", raw)
        return tuple(dict.fromkeys(checks.option(name, item, tuple(self.options)) for item in raw))

    def to_text(self, value: tuple[str, ...]) -> str:
        return ",".join(value) or "none"

    def display(self, value: tuple[str, ...] | None) -> str:
        if value is None:
            return self.none
        return ", ".join(self.options[item] for item in value) or "none"


@dataclass(frozen=True)
class Text(Setting):
    def _parse(self, name: str, raw: object) -> str:
        if not isinstance(raw, str) or len(raw) > MAX_TEXT_LENGTH or not raw.isprintable():
            raise refusal(name, f"one line of at most {MAX_TEXT_LENGTH} characters", raw)
        return raw.strip()


@dataclass(frozen=True, kw_only=True)
class Document(Setting):
    """A structured value: readable JSON in a scenario file, and that JSON packed in a link."""

    kind: type
    load: Callable[[Any], Any]
    dump: Callable[[Any], Any]
    describe: Callable[[Any], str]
    none: str = "none"
    in_use: Callable[[Any], bool] = lambda scenario: True
    """Given the scenario. An unused document stays in the session, but out of links and files."""
    on_removal: Callable[[Any], Mapping[str, Any]] = lambda scenario: {}
    """Given the scenario, the other settings to change when this document is removed."""
    files: Callable[[Any], Sequence[tuple["Document", Any]]] = lambda value: ()
    """The user's files that are part of it, each with its setting, so that they can be listed."""

    def _parse(self, name: str, raw: object) -> Any:
        if isinstance(raw, self.kind):
            return raw
        try:
            return self.load(raw)
        except InputError as error:
            raise error.within(Name(name)) from None

    def to_json(self, value: Any) -> Any:
        return None if value is None else self.dump(value)

    def display(self, value: Any) -> str:
        if value is None:
            return self.none
        files = dict.fromkeys(f"{kind.label}: {kind.display(x)}" for kind, x in self.files(value))
        return f"{self.describe(value)} ({'; '.join(files)})" if files else self.describe(value)


def files_among(
    settings: Mapping[str, Setting], values: Mapping[str, Any]
) -> list[tuple[Document, Any]]:
    """Those of the values that are documents, each with its setting."""
    pairs = ((settings[name], value) for name, value in values.items() if value is not None)
    return [(setting, value) for setting, value in pairs if isinstance(setting, Document)]


def log_stops(low: float, high: float, *, integral: bool, per_octave: int = 8) -> list[float]:
    """Round values on a log scale: each power of two, and even steps up to the next."""
    octaves = range(math.floor(math.log2(low)), math.ceil(math.log2(high)) + 1)
    stops = (2.0**octave * (1 + i / per_octave) for octave in octaves for i in range(per_octave))
    kept = {round(stop) if integral else float(f"{stop:.6g}") for stop in stops}
    return sorted(stop for stop in kept | {low, high} if low <= stop <= high)
