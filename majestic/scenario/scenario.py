"""The whole scenario: the GEMM and server, and what each screen was asked to show."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from majestic import gpu
from majestic._checks import InputError, refusal
from majestic._settings import Choice, Choices, Document, Number, Text, declare, settings_of
from majestic._units import counted
from majestic.scenario import study as studies
from majestic.scenario import study_cell as cells
from majestic.scenario.array import ArraySettings
from majestic.scenario.serving import ServingSettings
from majestic.scenario.setup import Setup
from majestic.scenario.workload import SOURCES, WorkloadSettings
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import INPUTS

FORMAT_VERSION = 2

CUSTOM_CHIP = "custom"
_CHIPS = {key: chip.name for key, chip in gpu.chips().items()} | {CUSTOM_CHIP: "Your chip"}
_ROOFS = {name: name for name in ("BF16", "FP8", "INT8", "FP32", "L2")} | {"shared": "Shared"}
_AXES = {name: settings_of(Setup)[name].label for name in (*INPUTS, "allow_split", *HARDWARE)}


def _microseconds(default: float, label: str, help: str) -> Any:
    setting = Number(label, help, 1e-3, 1e12, integral=False, unit="µs", slider=(1, 16_384))
    return declare(default, setting)


def _axis_values(axis: str) -> Any:
    help = "A list (8,12,16) or a range (4:32:4, 1:4096:x2). Empty: around the current value"
    return declare("", Text(f"Values {axis}", help))


def _load_baseline(raw: object) -> Setup:
    if not isinstance(raw, dict):
        raise refusal("a baseline", "an object of settings", raw)
    baseline, problems = Setup().salvaged(raw)
    if problems:
        raise InputError(problems[0])
    return baseline


def _dump_pinned(pinned: Setup | WorkloadSettings) -> dict[str, Any]:
    """What differs from the defaults."""
    kind = type(pinned)
    return {
        name: setting.to_json(value)
        for name, setting in settings_of(kind).items()
        if (value := getattr(pinned, name)) != getattr(kind, name)
    }


def _load_workload(raw: object) -> WorkloadSettings:
    settings = settings_of(WorkloadSettings)
    if not isinstance(raw, dict) or not raw.keys() <= settings.keys():
        raise refusal("a baseline's workload", "an object of a workload's settings", raw)
    return WorkloadSettings(**{name: settings[name].parse(name, v) for name, v in raw.items()})


@dataclass(frozen=True, kw_only=True)
class Scenario(ServingSettings, ArraySettings, WorkloadSettings, Setup):
    subject: str = declare(
        "gemm",
        Choice(
            "Subject",
            "What the screens that can speak of either are about",
            {"gemm": "This GEMM", "workload": "The workload"},
        ),
    )
    tab: str = declare("", Text("Tab", "The open tab of the screen; empty for its first"))
    shown_pass: int = declare(1, Number("Pass", "The pass that the AIU map shows", high=2**53))

    roofline_chips: tuple[str, ...] = declare(
        ("a100_sxm_40gb", "h100_sxm"), Choices("Chips", "Chips drawn beside Majestic", _CHIPS)
    )
    roofs: tuple[str, ...] = declare(
        ("BF16",), Choices("Their roofs", "Types, and the L2 and shared-memory ceilings", _ROOFS)
    )

    series: str = declare(
        "one",
        Choice("Series", "What gets a line each", {"one": "One", "type": "Types", "aius": "AIUs"}),
    )
    batch_chip: str = declare("h100_sxm", Choice("Beside", "The chip drawn beside it", _CHIPS))
    budget_us: float = _microseconds(50.0, "Latency budget", "The longest that a batch may take")
    target_us: float = _microseconds(20.0, "Latency target", "The time to meet with fewest AIUs")

    sweep_x: str = declare("sram_mib", Choice("Across", "What the heatmap's columns vary", _AXES))
    sweep_y: str = declare("bandwidth_gbps", Choice("Up", "What its rows vary", _AXES))
    sweep_x_values: str = _axis_values("across")
    sweep_y_values: str = _axis_values("up")

    chips: tuple[str, ...] = declare(
        ("a100_sxm_80gb", "h100_sxm", "b200_sxm"), Choices("Chips", "Chips to compare with", _CHIPS)
    )
    gpu_basis: str = declare(
        "calibrated",
        Choice(
            "GPU times",
            "calibrated is fitted to measurements, where a chip has them; ideal is its datasheet",
            {"calibrated": "Calibrated", "ideal": "Ideal"},
        ),
    )
    node_chip: str = declare("b200_sxm", Choice("Rival", "The chip of the node or rack", _CHIPS))
    custom_chip: gpu.Chip | None = declare(
        None,
        Document(
            "Your chip",
            "A chip of your own, which the chip lists call custom",
            kind=gpu.Chip,
            load=gpu.Chip.model_validate,
            dump=lambda chip: chip.model_dump(mode="json", exclude_none=True),
            describe=lambda chip: chip.name,
        ),
    )
    baseline: Setup | None = declare(
        None,
        Document(
            "Baseline",
            "A pinned GEMM and server to compare with",
            kind=Setup,
            load=_load_baseline,
            dump=_dump_pinned,
            describe=lambda setup: f"{setup.m}×{setup.k}×{setup.n}",
        ),
    )
    baseline_workload: WorkloadSettings | None = declare(
        None,
        Document(
            "Baseline's workload",
            "The workload that was pinned with the baseline",
            kind=WorkloadSettings,
            load=_load_workload,
            dump=_dump_pinned,
            describe=lambda pinned: (
                pinned.preset if pinned.source == "preset" else SOURCES[pinned.source]
            ),
        ),
    )

    study: studies.Study | None = declare(
        None,
        Document(
            "Study",
            "Jobs, and options to weigh on them; none is the worked example",
            kind=studies.Study,
            load=studies.loaded,
            dump=studies.Study.dumped,
            describe=str,
        ),
    )
    study_cell: cells.OpenedCell | None = declare(
        None,
        Document(
            "Opened cell of the study",
            "The settings that it replaced, which come back on returning to the study",
            kind=cells.OpenedCell,
            load=lambda raw: cells.loaded(raw, settings_of(Scenario)),
            dump=lambda cell: cell.dumped(settings_of(Scenario)),
            describe=lambda cell: f"earlier values of {counted(len(cell.values), 'setting')}",
        ),
    )

    def changed(self, **changes: Any) -> Self:
        """A sweep's values are in the units of its axis, so a new axis starts without them."""
        made = super().changed(**changes)
        stale = {
            f"{axis}_values": ""
            for axis in ("sweep_x", "sweep_y")
            if getattr(made, axis) != getattr(self, axis) and f"{axis}_values" not in changes
        }
        return made.changed(**stale) if stale else made

    def salvaged(self, values: Mapping[str, object]) -> tuple[Self, list[str]]:
        """An axis is set before its values, in whatever order a link or file has them.

        A study loses only its bad cells.
        """
        values, faults = dict(values), list[str]()
        with suppress(InputError):  # What is no study at all is refused with the rest.
            values["study"], faults = studies.usable_part(values.get("study"))
        names = sorted(values, key=lambda name: name not in ("sweep_x", "sweep_y"))
        scenario, problems = super().salvaged({name: values[name] for name in names})
        return scenario, problems + [f"study: {fault}" for fault in faults]

    def chip(self, key: str) -> gpu.Chip:
        if key != CUSTOM_CHIP:
            return gpu.chips()[key]
        if self.custom_chip is None:
            raise InputError("The chip custom is chosen, but no chip of your own is defined")
        # Tables and legends tell chips apart by name.
        if self.custom_chip.name in _CHIPS.values():
            return self.custom_chip.model_copy(update={"name": f"Your {self.custom_chip.name}"})
        return self.custom_chip

    def without_custom_chip(self) -> dict[str, Any]:
        """The changes that remove the user's chip, and every choice of it."""
        lists = {"chips": self.chips, "roofline_chips": self.roofline_chips}
        kept = {name: [key for key in keys if key != CUSTOM_CHIP] for name, keys in lists.items()}
        chosen = (n for n in ("batch_chip", "node_chip") if getattr(self, n) == CUSTOM_CHIP)
        return {**kept, **{name: getattr(Scenario, name) for name in chosen}, "custom_chip": None}


SETTINGS = settings_of(Scenario)
