"""What goes into a review pack, and its HTML."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from importlib.resources import files
from itertools import chain, islice
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from majestic.core.checks import InputError
from majestic.core.lazy import cached_property
from majestic.kit.catalogue import SCREENS, blocks_of, view_or_notice
from majestic.kit.charts.chart import NOT_RUNNABLE, Chart
from majestic.kit.content import html, wording
from majestic.kit.content.figures import figures_table, open_questions_table
from majestic.kit.links.documents import in_use
from majestic.kit.links.link import LOCAL_APP, to_link, too_large
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Notice, Part, Screen, Table, View, flattened, once
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import INPUTS, PER_GEMM, SERVER_INPUTS
from majestic.server.tiling import TILING
from majestic.workload.timing import STEP

_TEMPLATES = Environment(
    loader=PackageLoader("majestic.shell.report", "."), autoescape=True, undefined=StrictUndefined
)
_UNREAD_BY_SOURCE = {
    "config": ("preset",),
    "conv": ("preset", "phase", "tokens", "logits"),
    "table": ("preset", "phase", "batch", "tokens", "logits"),
}
"""Settings that are left over from an earlier workload."""


class Tab(NamedTuple):
    headline: str
    """The screen's, while this tab is open."""
    parts: list[Part]


class Section(NamedTuple):
    screen: Screen
    view: View
    tabs: list[Tab]
    subject: str
    assumed: list[str]
    link: str


def screen_of(scenario: Scenario) -> Screen:
    """The one that answers a scenario that came with no route, as a file does."""
    screens = SCREENS.values()
    for screen in screens:
        if screen.asked_by and getattr(scenario, screen.asked_by):
            return screen
    return next(screen for screen in screens if screen.subject == scenario.subject)


@dataclass(frozen=True)
class Pack:
    scenario: Scenario
    screens: tuple[str, ...]
    title: str = "Majestic review"
    note: str = ""
    base_url: str = LOCAL_APP
    asked_on: str = ""
    """The screen that the user was on. If it is among `screens`, its answer is the decision."""
    one_tab: bool = False
    """Whether that screen gives only its open tab. Any other gives all of them."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "scenario", in_use(self.scenario))

    @property
    def is_brief(self) -> bool:
        """The answer in view and no more, so with no method and no tables at the end."""
        return self.one_tab and set(self.screens) == {self.asked_on}

    @cached_property
    def appendix(self) -> list[Part]:
        screens = () if self.is_brief else SCREENS.values()
        return [part for x in screens for part in flattened(x.appendix(self.scenario))]

    @cached_property
    def _views(self) -> list[tuple[Screen, Scenario, View]]:
        screens = [screen for name, screen in SCREENS.items() if name in self.screens]
        # First the user's own screen, then those of its subject, then those of any.
        nearness = {self.scenario.subject: 0, None: 1}
        screens.sort(key=lambda x: (x.name != self.asked_on, nearness.get(x.subject, 2)))
        views = []
        for screen in screens:
            # Screens share some keys of tabs, and a headline may follow its tab.
            is_open = screen.name == self.asked_on
            scenario = self.scenario if is_open else self.scenario.changed(tab="")
            with suppress(InputError):  # Its view will say why.
                screen.prepare(scenario)
            view = view_or_notice(screen, scenario)
            if isinstance(view, Notice):
                view = View(headline=view.text, metrics=[], panels=[], method=[])
            # A notice that only leads to another screen says nothing without its button.
            notices = [x for x in view.notices if x.printed and not _is_signpost(x)]
            views.append((screen, scenario, replace(view, notices=notices)))
        return views

    @cached_property
    def assumptions(self) -> list[Part]:
        if self.is_brief:
            return []
        own = (table for _, _, view in self._views for table in view.assumptions)
        return list(once([figures_table(self.scenario), open_questions_table(self.scenario), *own]))

    @cached_property
    def sections(self) -> list[Section]:
        # What has a place of its own is not repeated under a screen.
        seen: set[object] = set()
        list(once([*self.appendix, *self.assumptions], seen))
        sections = []
        for screen, scenario, view in self._views:
            tabs = _tabs(screen, scenario, view)
            is_alone = self.one_tab and screen.name == self.asked_on
            shown = list(islice(tabs, 1)) if is_alone else list(tabs)
            # A tab of tables alone borrows the words of another's chart.
            footnotes = (_footnote(tab.parts) for tab in chain(shown, tabs))
            footnote = next(filter(None, footnotes), [])
            shown = [Tab(headline, list(once(parts, seen))) for headline, parts in shown]
            subject, *assumed = footnote or [""]
            rests_on = wording.rests_on(scenario)
            if screen.times_majestic and not any(rests_on in note for note in assumed):
                assumed.append(rests_on)
            link = to_link(scenario, screen.route, self.base_url)
            sections.append(
                Section(
                    screen=screen,
                    view=view,
                    tabs=shown,
                    subject=subject,
                    assumed=assumed,
                    link=link,
                )
            )
        return sections

    @property
    def charts(self) -> list[Chart]:
        parts = (part for section in self.sections for tab in section.tabs for part in tab.parts)
        return [part for part in (*parts, *self.appendix) if isinstance(part, Chart)]

    @property
    def inputs(self) -> Table:
        """The settings that differ from the defaults. A full pack lists its other inputs too."""
        scenario, rows = self.scenario, []
        for name in dict.fromkeys([*self._usual_inputs(), *self._changed_inputs()]):
            is_automatic = scenario.auto_tiling and name in TILING
            value = "automatic" if is_automatic else scenario.display(name)
            if name in scenario.under_fit:  # The pack's link holds this too.
                value += f", over your own {SETTINGS[name].display(scenario.own(name))}"
            rows.append([SETTINGS[name].label, name, value])
        return Table("inputs", "Inputs", ["Input", "Key", "Value"], rows)

    @property
    def _screens(self) -> list[Screen]:
        return [screen for screen, _, _ in self._views]

    @property
    def _own_inputs(self) -> list[str]:
        """Of the screens that list their settings themselves."""
        return [name for screen in self._screens for name in screen.inputs]

    @property
    def _subjects(self) -> set[str]:
        """Of the screens whose inputs are those of a subject."""
        plain = [screen for screen in self._screens if not (screen.asked_by or screen.inputs)]
        return {screen.subject or self.scenario.subject for screen in plain}

    def _usual_inputs(self) -> list[str]:
        """Those that a full pack lists even at their defaults."""
        if self.is_brief:
            return []
        is_preset = self.scenario.source == "preset"
        names: list[str] = []
        if "gemm" in self._subjects:
            names += [*INPUTS, "auto_tiling"]
        if "workload" in self._subjects:
            names += ["preset", *STEP] if is_preset else ["source"]
        unused_source = "config" if is_preset else "preset"
        names += [name for name in self._own_inputs if name != unused_source]
        return [*names, *SERVER_INPUTS]

    def _changed_inputs(self) -> list[str]:
        """Those that differ from the defaults, less any that no screen of the pack can read."""
        unread = {"tab", "over_fit", *_UNREAD_BY_SOURCE.get(self.scenario.source, ())}
        changed = [name for name in self.scenario.differences() if name not in unread]
        if self._screens and all(screen.inputs for screen in self._screens):
            used = {*self._own_inputs, *SERVER_INPUTS, *HARDWARE, "rates", "fit"}
            changed = [name for name in changed if name in used]
        if self.is_brief and self._subjects == {"workload"}:
            unused = set(PER_GEMM)
            if not self.scenario.keep_tiling:
                unused |= {*TILING, "auto_tiling"}
            changed = [name for name in changed if name not in unused]
        return changed

    @property
    def changed(self) -> str:
        """A brief pack's inputs, in a line."""
        rows = self.inputs.rows
        listed = "; ".join(f"{label}: {value}" for label, key, value in rows if key != "subject")
        return f"{listed}. The rest are the defaults." if listed else "The defaults."

    @property
    def link(self) -> str:
        if self.sections:
            return self.sections[0].link
        return to_link(self.scenario.changed(tab=""), "", self.base_url)

    @property
    def oversize(self) -> str | None:
        return too_large(self.scenario)

    def html(self) -> str:
        return _TEMPLATES.get_template("pack.html").render(
            pack=self,
            version=version("majestic"),
            html=html,
            kind=lambda part: "Chart" if isinstance(part, Chart) else type(part).__name__,
            export_js=(files("majestic.kit.ui") / "assets" / "export.js").read_text("utf-8"),
            plotly_js=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        )


def _is_signpost(notice: Notice) -> bool:
    leads = [x.route and x.changes.keys() <= {"tab", "subject"} for x in notice.actions]
    return notice.level == "info" and bool(leads) and all(leads)


def _tabs(screen: Screen, scenario: Scenario, view: View) -> Iterator[Tab]:
    """The open tab first. One that is only an editor, or still empty, has nothing to give."""
    opened = view.panel(scenario.tab)
    if opened:
        parts = list(flattened(blocks_of(screen, scenario, opened)))
        if parts and (opened.printed or _footnote(parts)):
            yield Tab(view.headline, parts)
    for panel in view.panels:
        if panel.printed and panel is not opened:
            own = view_or_notice(screen, scenario.changed(tab=panel.key))
            headline = own.headline if isinstance(own, View) else view.headline
            yield Tab(headline, list(flattened(blocks_of(screen, scenario, panel))))


def _footnote(parts: Sequence[Part]) -> list[str]:
    """The subject and then what it rests on, in the words of the first chart."""
    lines = next((part.footnote for part in parts if isinstance(part, Chart)), ())
    return [line.removesuffix(".") for line in lines if not line.startswith(NOT_RUNNABLE)]
