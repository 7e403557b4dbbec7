"""What goes into a review pack, and its HTML."""

from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from majestic._checks import InputError
from majestic._lazy import cached_property
from majestic.analysis import study
from majestic.charts.chart import NOT_RUNNABLE, Chart
from majestic.scenario import SETTINGS, Scenario
from majestic.scenario.link import LOCAL_APP, in_use, to_link, too_large
from majestic.scenario.scenario import CUSTOM_CHIP
from majestic.screens import html, wording
from majestic.screens.baseline import baseline_blocks
from majestic.screens.catalogue import SCREENS, Screen, blocks_of, view_or_notice
from majestic.screens.compare import chip_figures
from majestic.screens.figures import figures_table, readings_table
from majestic.screens.view import Notice, Part, Table, View, flattened, once
from majestic.server.inputs import INPUTS, SERVER_INPUTS
from majestic.server.tiling import TILING
from majestic.workload.timing import STEP

_TEMPLATES = Environment(
    loader=PackageLoader("majestic.report", "."), autoescape=True, undefined=StrictUndefined
)


class Section(NamedTuple):
    screen: Screen
    view: View
    parts: list[Part]

    @property
    def basis(self) -> list[str]:
        """Its subject and then what it rests on, in the words of its first chart."""
        chart = next((part for part in self.parts if isinstance(part, Chart)), None)
        return [x for x in chart.footnote if not x.startswith(NOT_RUNNABLE)] if chart else []


def _kind(part: Part) -> str:
    return "Chart" if isinstance(part, Chart) else type(part).__name__


def usual_screens(scenario: Scenario, asked_on: str) -> tuple[str, ...]:
    if asked_on == "study":
        return ("study",)
    usual = ["single", "roofline", "batch", "sram"]
    if scenario.subject == "workload":
        usual = ["workload", "compare", "hardware"]
    more = ["study" if scenario.study else "", asked_on]
    return tuple(dict.fromkeys(filter(None, [*usual, *more])))


@dataclass(frozen=True)
class Pack:
    scenario: Scenario
    screens: tuple[str, ...]
    title: str = "Majestic review"
    note: str = ""
    base_url: str = LOCAL_APP
    asked_on: str = ""
    """The screen that the user was on. If it is among `screens`, its answer is the decision."""

    @cached_property
    def _baseline(self) -> list[Part]:
        return list(flattened(baseline_blocks(self.scenario))) if self.scenario.baseline else []

    @cached_property
    def _assumptions(self) -> list[Table]:
        compared = not {"compare", "workload"}.isdisjoint(self.screens)
        keys = (
            key for key in self.scenario.chips if key != CUSTOM_CHIP or self.scenario.custom_chip
        )
        chips = [chip_figures(self.scenario, key) for key in keys if compared]
        return [figures_table(self.scenario), readings_table(self.scenario), *chips]

    @cached_property
    def _sections(self) -> list[Section]:
        # What has a section of its own is not repeated under a screen.
        seen: set[object] = set()
        list(once([*self._baseline, *self._assumptions], seen))
        sections, scenario = [], self.scenario.changed(tab="")
        screens = [screen for name, screen in SCREENS.items() if name in self.screens]
        nearness = {scenario.subject: 0, None: 1}
        screens.sort(key=lambda x: (x.name != self.asked_on, nearness.get(x.subject, 2)))
        if "study" in self.screens:
            with suppress(InputError):  # Its section will say why.
                study.prepare(study.Question.of(scenario), grown=True)
        for screen in screens:
            view = view_or_notice(screen, scenario)
            if isinstance(view, Notice):
                view = View(view.text, [], [], [])
            panels = (panel for panel in view.panels if panel.printed)
            blocks = (block for p in panels for block in blocks_of(screen, scenario, p))
            sections.append(Section(screen, view, list(once(blocks, seen))))
        return sections

    @property
    def charts(self) -> list[Chart]:
        parts = [*self._baseline, *(part for section in self._sections for part in section.parts)]
        return [part for part in parts if isinstance(part, Chart)]

    def _assumed(self, first: Section) -> list[str]:
        notes, rests_on = first.basis[1:], wording.rests_on(self.scenario)
        if first.screen.times_majestic and not any(rests_on in note for note in notes):
            notes.append(rests_on)
        return [note.removesuffix(".") for note in notes]

    def _inputs(self) -> list[str]:
        """Those of the subjects that its screens speak of."""
        screens = [section.screen for section in self._sections if section.screen.name != "study"]
        subjects = {screen.subject or self.scenario.subject for screen in screens}
        names = [*INPUTS, "auto_tiling"] if "gemm" in subjects else []
        if "workload" in subjects:
            names += ["preset", *STEP] if self.scenario.source == "preset" else ["source"]
        return [*names, *SERVER_INPUTS]

    def html(self) -> str:
        scenario = self.scenario.changed(tab="")
        names = dict.fromkeys([*self._inputs(), *in_use(scenario).differences()])
        rows = [[SETTINGS[name].label, name, scenario.display(name)] for name in names]
        if scenario.auto_tiling:
            rows = [[*row[:2], "automatic"] if row[1] in TILING else row for row in rows]
        return _TEMPLATES.get_template("pack.html").render(
            pack=self,
            sections=self._sections,
            baseline=self._baseline,
            inputs=Table("inputs", "", ["Input", "Key", "Value"], rows),
            assumptions=self._assumptions,
            assumed=self._assumed,
            link=lambda route: to_link(scenario, route, self.base_url),
            oversize=too_large(scenario),
            version=version("majestic"),
            html=html,
            kind=_kind,
            export_js=(files("majestic") / "ui" / "assets" / "export.js").read_text("utf-8"),
            plotly_js=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        )
