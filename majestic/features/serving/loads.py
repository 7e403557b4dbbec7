"""The load that a scenario asks for: a preset, a file of traffic, or the user's own numbers."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from majestic.core.checks import Values
from majestic.core.units import counted, sig, typed
from majestic.kit.scenario import Scenario
from majestic.serving import traffic
from majestic.serving.load import servable
from majestic.workload import Model


def cached_tokens(prompt_tokens: Values, cached_pct: float) -> Values:
    return np.floor(np.multiply(prompt_tokens, cached_pct) / 100)


def settings_for(load: Mapping[str, float]) -> dict[str, Any]:
    """A scenario's five settings for the five keywords that `capacity` takes."""
    prompt, cached = load["prompt_tokens"], load["cached_tokens"]
    # The shortest percentage that gives the same tokens, since a link and a box show it.
    for digits in itertools.count():
        cached_pct = math.ceil(100 * cached * 10**digits / prompt) / 10**digits
        if cached_tokens(prompt, cached_pct) == cached:
            break
        if digits > 9:  # The product was rounded down across a whole number.
            cached_pct = 100 * (cached + 0.5) / prompt
            break
    has_tail = load["mean_pause_s"] > load["pause_s"]
    return {
        "prompt_tokens": prompt,
        "cached_pct": cached_pct,
        "output_tokens": load["output_tokens"],
        "pause_s": load["pause_s"],
        "mean_pause_s": load["mean_pause_s"] if has_tail else None,
    }


PRESETS = {name: settings_for(load) for name, load in traffic.LOADS.items()}
_DEFAULT = {name: getattr(Scenario, name) for name in PRESETS["chat"]}


def has(s: Scenario, settings: Mapping[str, Any]) -> bool:
    return all(getattr(s, name) == value for name, value in settings.items())


def preset_name(s: Scenario) -> str | None:
    return next((name for name, preset in PRESETS.items() if has(s, preset)), None)


def pause(seconds: float) -> str:
    return f"{sig(seconds / 60)} min" if seconds >= 600 else f"{typed(seconds)} s"


@dataclass(frozen=True)
class LoadInForce:
    """A preset, or the default, is cut to the model's context. The user's own lengths never are."""

    s: Scenario

    @property
    def model(self) -> Model:
        return servable(self.s.workload)

    @property
    def _ready_made(self) -> Mapping[str, Any] | None:
        """The preset or the default load whose prompt the scenario has."""
        prompt = self.s.prompt_tokens, self.s.cached_pct
        loads = (*PRESETS.values(), _DEFAULT)
        return next((x for x in loads if prompt == (x["prompt_tokens"], x["cached_pct"])), None)

    @property
    def output_tokens(self) -> int:
        asked, positions = int(self.s.output_tokens), self.model.max_positions
        if positions and self._ready_made and asked == self._ready_made["output_tokens"]:
            return min(asked, max(positions // 2, 1))
        return asked

    @property
    def longest_prompt(self) -> float:
        """The most tokens that leave room for the answer within the model's positions."""
        return (self.model.max_positions or math.inf) - self.output_tokens

    @property
    def prompt_tokens(self) -> int:
        if self._ready_made and self.longest_prompt >= 1:
            return int(min(self.s.prompt_tokens, self.longest_prompt))
        return int(self.s.prompt_tokens)

    @property
    def is_cut(self) -> bool:
        s = self.s
        return (self.prompt_tokens, self.output_tokens) != (s.prompt_tokens, s.output_tokens)

    @property
    def is_too_long(self) -> bool:
        return self.prompt_tokens > self.longest_prompt

    @property
    def mean_pause_s(self) -> float:
        """A pause that is raised past the mean takes the mean with it."""
        return float(max(self.s.mean_pause_s or 0, self.s.pause_s))

    @property
    def name(self) -> str:
        """Follows the model's name."""
        if preset := preset_name(self.s):
            return f"for {preset}"
        return f"on prompts of {counted(self.prompt_tokens, 'token')}"

    def __str__(self) -> str:
        s = self.s
        pauses = f"pauses of {pause(s.pause_s)}"
        if self.mean_pause_s > s.pause_s:
            pauses += f" (mean {pause(self.mean_pause_s)})"
        cut = " (cut to the model's context)" if self.is_cut else ""
        lengths = f"{self.prompt_tokens:,} tokens in, {self.output_tokens:,} out{cut}"
        return f"{lengths}, {sig(s.cached_pct)}% seen before, {pauses}"
