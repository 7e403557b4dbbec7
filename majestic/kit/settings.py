"""The settings that several features read. Each feature's own are declared in its folder."""

from dataclasses import dataclass
from typing import Any

from majestic import gpu
from majestic.core.checks import InputError
from majestic.core.settings import Choice, Choices, Document, Number, Text, declare, settings_of
from majestic.kit.workload_settings import WorkloadSettings
from majestic.server.setup import Setup

_GRID_SIDE = 128

CUSTOM_CHIP = "custom"
CHIP_NAMES = {key: chip.name for key, chip in gpu.chips().items()} | {CUSTOM_CHIP: "Your chip"}


def real_number(
    default: float | None, label: str, help: str, *, low: float, high: float, **more: Any
) -> Any:
    return declare(default, Number(label, help, low=low, high=high, integral=False, **more))


def microseconds(default: float, label: str, help: str) -> Any:
    setting = Number(
        label, help, low=1e-3, high=1e12, integral=False, unit="µs", usual_range=(1, 16_384)
    )
    return declare(default, setting)


def _grid_side(label: str) -> Any:
    """It may be unset, as saved scenarios have it."""
    help = f"{label} of cells in the grid; {_GRID_SIDE} if unset"
    return declare(None, Number(label, help, none="unset"))


@dataclass(frozen=True, kw_only=True)
class SharedSettings(WorkloadSettings, Setup):
    subject: str = declare(
        "gemm",
        Choice(
            "Subject",
            "What the screens that can speak of either are about",
            {"gemm": "This GEMM", "workload": "The workload"},
        ),
    )
    tab: str = declare("", Text("Tab", "The open tab of the screen; empty for its first"))
    chips: tuple[str, ...] = declare(
        ("a100_sxm_80gb", "h100_sxm", "b200_sxm"),
        Choices("Chips", "Chips to compare with", CHIP_NAMES),
    )
    gpu_basis: str = declare(
        "calibrated",
        Choice(
            "GPU times",
            "calibrated is fitted to measurements, where a chip has them; ideal is its datasheet",
            {"calibrated": "Calibrated", "ideal": "Ideal"},
        ),
    )
    custom_chip: gpu.Chip | None = declare(
        None,
        Document(
            "Your chip",
            "A chip of your own, which the chip lists call custom",
            kind=gpu.Chip,
            load=gpu.Chip.model_validate,
            dump=lambda chip: chip.model_dump(mode="json", exclude_none=True),
            describe=lambda chip: chip.name,
            in_use=lambda s: bool(s.hiding_custom_chip()),
            on_removal=lambda s: s.hiding_custom_chip(),
        ),
    )
    array_rows: int | None = _grid_side("Rows")
    array_cols: int | None = _grid_side("Columns")

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of the generic array."""
        return self.array_rows or _GRID_SIDE, self.array_cols or _GRID_SIDE

    def chip(self, key: str) -> gpu.Chip:
        if key != CUSTOM_CHIP:
            return gpu.chips()[key]
        if self.custom_chip is None:
            raise InputError("Your chip is chosen, but no chip of your own is defined")
        # Tables and legends tell chips apart by name.
        if self.custom_chip.name in CHIP_NAMES.values():
            return self.custom_chip.model_copy(update={"name": f"Your {self.custom_chip.name}"})
        return self.custom_chip

    def hiding_custom_chip(self) -> dict[str, Any]:
        """The changes that undo every choice of the user's chip. The chip itself stays."""
        changes: dict[str, Any] = {}
        for name, value in self.differences().items():
            if CUSTOM_CHIP not in getattr(settings_of(type(self))[name], "options", ()):
                continue
            if value == CUSTOM_CHIP:
                changes[name] = getattr(type(self), name)
            elif isinstance(value, tuple) and CUSTOM_CHIP in value:
                changes[name] = tuple(key for key in value if key != CUSTOM_CHIP)
        return changes
