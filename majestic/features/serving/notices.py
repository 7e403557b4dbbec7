"""What stands between a scenario and a verdict, each with a way past it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from majestic.core.checks import InputError
from majestic.core.units import sig, typed
from majestic.features.serving.answer import Contest, compare
from majestic.features.serving.loads import PRESETS
from majestic.features.serving.settings import SYSTEM
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Notice
from majestic.server.hardware import PUBLISHED

POWER_FOLD = "Power and cost"

_WHOLE_NODE = {"gpus": SYSTEM, "data_parallel": None, "memory_fraction": None}
_PUBLISHED_MEMORY = {"memory_gib": None, "memory_gbps": None}
_SLOWER_TARGETS_MS = np.array([step * 10.0**power for power in range(7) for step in (1, 2, 5)])


def notices(contest: Contest) -> Iterator[Notice]:
    load = contest.load
    if load.is_cut:
        yield Notice(cut_note(contest) + ".")
    if load.is_too_long:
        yield _too_long(contest)
    elif not contest.is_comparable:
        yield _incomparable(contest)
    elif contest.needs_rivals_power:
        yield Notice(f"The GPUs' power is not known. Give it under “{POWER_FOLD}”.", "warning")
    elif contest.needs_servers_power:
        published_kw = float(PUBLISHED["power_kw"].value)
        yield Notice(
            f"The {sig(published_kw)} kW is for the published hardware. "
            f"Give yours under “{POWER_FOLD}”.",
            "warning",
            [Action(f"Assume {sig(published_kw)} kW", {"power_kw": published_kw})],
        )


def cut_note(contest: Contest) -> str:
    s, load = contest.s, contest.load
    cuts = []
    if load.prompt_tokens < s.prompt_tokens:
        cuts.append(f"prompts are cut from {s.prompt_tokens:,} to {load.prompt_tokens:,} tokens")
    if load.output_tokens < s.output_tokens:
        cuts.append(f"answers are cut from {s.output_tokens:,} to {load.output_tokens:,}")
    return f"To fit the context, {' and '.join(cuts)}"


def _too_long(contest: Contest) -> Notice:
    load = contest.load
    if load.longest_prompt >= 1:
        longest = int(load.longest_prompt)
        lengths = {"prompt_tokens": longest, "output_tokens": load.output_tokens}
        cut = Action(f"Cut the prompt to {longest:,}", lengths)
    else:
        half = max((load.model.max_positions or 0) // 2, 1)
        cut = Action(f"Cut both to {half:,}", {"prompt_tokens": half, "output_tokens": half})
    return Notice("The model cannot run this load, so no ratio is taken.", "warning", [cut])


def _incomparable(contest: Contest) -> Notice:
    s = contest.s

    def works(fix: Action) -> bool:
        with suppress(InputError):
            fixed = s.changed(**fix.changes)
            return fixed != s and compare(fixed).is_comparable
        return False

    working = list(islice(filter(works, _fixes(contest)), 2))
    if not working:
        usual = {name: getattr(Scenario, name) for name in ("tpot_target_ms", "ttft_target_s")}
        changes = _WHOLE_NODE | _PUBLISHED_MEMORY | PRESETS["chat"] | usual | {"allow_split": True}
        working = list(filter(works, [Action("Start from chat on a whole node", changes)]))
    return Notice("No ratio is taken unless both can serve.", "warning", working)


def _fixes(contest: Contest) -> Iterator[Action]:
    yield Action("Use a whole node, at its best", _WHOLE_NODE)
    yield Action("Use the published memory", _PUBLISHED_MEMORY)
    yield Action("Allow split-K", {"allow_split": True})
    yield Action("Wait longer for the first token", {"ttft_target_s": None})
    slower_ms = _SLOWER_TARGETS_MS[contest.s.tpot_target_ms < _SLOWER_TARGETS_MS]
    if len(slower_ms):
        served = [each.capacity(tpot_target_ms=slower_ms).tokens_per_s for each in contest.pair]
        for target_ms in slower_ms[np.all(served, axis=0)][:1].tolist():
            yield Action(f"Accept {typed(target_ms)} ms a token", {"tpot_target_ms": target_ms})
    yield Action("Use FP8", {"weights": "FP8", "kv": "FP8"})
