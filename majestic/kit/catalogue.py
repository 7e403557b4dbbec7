"""The screens, and the error with remedies that is shown when one cannot be built."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from majestic.core.checks import InputError
from majestic.features import declared
from majestic.kit.content import caveats, wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Notice, Panel, Refusal, Screen, View
from majestic.server.search import work_limit

MAX_TILINGS = 25_000_000
"""The most tilings that a view may try, and again its open tab: about a second's work each."""


SCREENS: dict[str, Screen] = {screen.name: screen for screen in declared("view", "SCREEN")}


def view_of(screen: Screen, scenario: Scenario) -> View:
    """The screen's own view, and the caveats of the work that it speaks of."""
    return caveats.attached(screen.view(scenario), caveats.of_screen(screen, scenario))


def view_or_notice(screen: Screen, scenario: Scenario) -> View | Notice:
    def whole(of: Scenario) -> View:
        view = view_of(screen, of)
        return replace(view, notices=list(view.notices))

    try:
        with work_limit(MAX_TILINGS):
            return whole(scenario)
    except InputError as error:
        return _refusal(error, screen, scenario, whole)


def blocks_of(screen: Screen, scenario: Scenario, panel: Panel) -> Sequence[Block]:
    def rebuilt(other: Scenario) -> object:
        return [p.build() for p in screen.view(other).panels if p.key == panel.key]

    try:
        with work_limit(MAX_TILINGS):
            return panel.build()
    except InputError as error:
        return [_refusal(error, screen, scenario, rebuilt)]


def _refusal(
    error: InputError, screen: Screen, scenario: Scenario, attempt: Callable[[Scenario], object]
) -> Notice:
    """The error as a notice, offering only those remedies that make `attempt` succeed."""

    def works(action: Action) -> bool:
        try:
            changed = scenario.changed(**action.changes)
            return changed != scenario and attempt(changed) is not None
        except InputError:
            return False

    with work_limit(MAX_TILINGS // 2):
        actions = [action for action in (*screen.remedies, *_remedies(scenario)) if works(action)]
    if isinstance(error, Refusal):
        actions.insert(0, error.action)
    everything = {name: getattr(Scenario, name) for name in scenario.differences()}
    text = wording.with_labels(error.message)
    return Notice(f"{text}.", "error", actions or [Action("Reset everything", everything)])


def without_what_ifs(s: Scenario, also: Sequence[str] = ()) -> dict[str, Any]:
    """The changes that give the fitted server, or else the vendor's, with no split set by hand."""
    return {name: s.usual(name) for name in (*wording.what_ifs(s, also), "split_k")}


def _remedies(s: Scenario) -> list[Action]:
    def reset(label: str, *names: str) -> Action:
        return Action(label, {name: getattr(Scenario, name) for name in names})

    dtype, typed = s.rate_table.types[0], ("type_a", "type_b", "weights", "activations", "kv")
    remedies = [
        reset("Use the vendor's tile step", "tile_step"),
        Action("Leave split-K out of the search", {"allow_split": False}),
        Action(f"Compute in {dtype}", dict.fromkeys(typed, dtype)),
        reset("Use the stand-in table", "rates"),
        Action("Reset the what-ifs", without_what_ifs(s)),
        reset("Ask about the GEMM", "subject"),
        reset("Use prefill", "phase"),
        reset("Reset batch and tokens", "batch", "tokens"),
        reset("Reset the convolution", *(x for x in s.differences() if x.startswith("conv_"))),
        reset("Use a preset", "source"),
    ]
    if s.source == "preset":
        remedies.append(reset("Use the default model", "source", "preset"))
    remedies.append(Action("Leave out your chip", s.hiding_custom_chip()))
    return remedies
