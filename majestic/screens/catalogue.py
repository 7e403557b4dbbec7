"""The screens, and the way on from a scenario that one of them cannot show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from majestic._checks import InputError
from majestic.scenario import Scenario
from majestic.scenario.setup import WHAT_IFS
from majestic.screens import (
    array,
    baseline,
    batch,
    compare,
    hardware,
    link,
    roofline,
    serving,
    single,
    sram,
    study,
    tiling,
    workload,
)
from majestic.screens.view import Action, Block, Notice, Panel, View
from majestic.server.hardware import HARDWARE
from majestic.server.search import work_limit

MAX_TILINGS = 25_000_000
"""What a screen's answer may weigh, and again its open tab: about a second's search each."""

_SUBJECTS = {"GEMM": "gemm", "Model": "workload"}


@dataclass(frozen=True)
class Screen:
    name: str
    """That of its file in `pages/`."""
    title: str
    group: str
    view: Callable[[Scenario], View]
    times_majestic: bool = True
    """Whether its figures rest on the rate table and the reading of the links."""
    question: str = ""
    """The setting that holds all it is asked, where that is neither the GEMM nor the workload."""
    prepare: Callable[[Scenario], None] = lambda scenario: None
    """Fills its caches, for work that would pass `MAX_TILINGS`."""
    appendix: Callable[[Scenario], Sequence[Block]] = lambda scenario: ()
    """What it adds to any review pack of whole screens, even one that leaves it out."""

    @property
    def route(self) -> str:
        return "" if self.name == "single" else self.name

    @property
    def subject(self) -> str | None:
        """What work on it is about, where it can speak of only one."""
        return None if self.name == "compare" else _SUBJECTS.get(self.group)


SCREENS = {
    screen.name: screen
    for screen in (
        Screen("single", "Single GEMM", "GEMM", single.view),
        Screen("roofline", "Roofline", "GEMM", roofline.view),
        Screen("batch", "Batch", "GEMM", batch.view),
        Screen("sram", "SRAM", "GEMM", sram.view),
        Screen("tiling", "Tiling", "GEMM", tiling.view),
        Screen("compare", "Compare", "GEMM", compare.view, appendix=baseline.appendix),
        Screen("workload", "Workload", "Model", workload.view),
        Screen("serving", "Serving", "Model", serving.view),
        Screen("hardware", "Hardware", "Hardware", hardware.view),
        Screen("study", "Study", "Hardware", study.view, question="study", prepare=study.prepare),
        Screen("array", "Array", "Arrays", array.view, times_majestic=False),
        Screen("link", "Link", "Arrays", link.view, times_majestic=False),
    )
}


def view_or_notice(screen: Screen, scenario: Scenario) -> View | Notice:
    def whole(of: Scenario) -> View:
        view = screen.view(of)
        return replace(view, notices=list(view.notices))

    try:
        with work_limit(MAX_TILINGS):
            return whole(scenario)
    except InputError as error:
        return _refusal(error, scenario, whole)


def blocks_of(screen: Screen, scenario: Scenario, panel: Panel) -> Sequence[Block]:
    def rebuilt(other: Scenario) -> object:
        return [p.build() for p in screen.view(other).panels if p.key == panel.key]

    try:
        with work_limit(MAX_TILINGS):
            return panel.build()
    except InputError as error:
        return [_refusal(error, scenario, rebuilt)]


def _refusal(
    error: InputError, scenario: Scenario, attempt: Callable[[Scenario], object]
) -> Notice:
    """The error, with each remedy that really gets past it."""

    def works(action: Action) -> bool:
        try:
            changed = scenario.changed(**action.changes)
            return changed != scenario and attempt(changed) is not None
        except InputError:
            return False

    with work_limit(MAX_TILINGS // 2):
        actions = [action for action in _remedies(scenario) if works(action)]
    return Notice(
        f"{error}.", "error", actions or [reset("Reset everything", *scenario.differences())]
    )


def reset(label: str, *names: str) -> Action:
    return Action(label, {name: getattr(Scenario(), name) for name in names})


def _remedies(s: Scenario) -> list[Action]:
    changed = s.differences()
    dtype = s.rate_table.types[0]
    typed = ("type_a", "type_b", "weights", "activations", "kv")
    return [
        reset("Use the vendor's tile step", "tile_step"),
        reset("Leave split-K out of the search", "allow_split"),
        Action(f"Compute in {dtype}", dict.fromkeys(typed, dtype)),
        reset("Use the stand-in table", "rates"),
        reset("Reset the what-ifs", *WHAT_IFS, *HARDWARE),
        reset("Ask about the GEMM", "subject"),
        reset("Use prefill", "phase"),
        reset("Reset batch and tokens", "batch", "tokens"),
        reset("Reset the convolution", *(name for name in changed if name.startswith("conv_"))),
        reset("Use a preset", "source"),
        *([reset("Use the default model", "source", "preset")] if s.source == "preset" else []),
        reset("Reset the sweep", *(name for name in changed if name.startswith("sweep_"))),
        reset("Lift the weight bandwidth's limit", "weight_bytes_per_cycle"),
        reset("Rank grids on this GEMM", "array_for"),
        reset("Open the study's worked example", "study"),
        Action("Unpin the baseline", baseline.UNPINNED),
        Action("Leave out your chip", s.without_custom_chip()),
    ]
