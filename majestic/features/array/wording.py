"""Sentences that the tabs of the array screen share."""

from collections.abc import Sequence

from majestic.core.units import amount, sig
from majestic.features.array.settings import ASSUMPTIONS, COSTS, DATAFLOW_NAMES, LOADING
from majestic.kit.content.wording import GENERIC_ARRAY
from majestic.kit.scenario import SETTINGS, Scenario


def number(value: float) -> str:
    """A count, in full while that is short."""
    return sig(float(value)) if value < 1e6 else amount(float(value))


def grid(rows: int, cols: int, dataflow: str) -> str:
    return f"{rows}×{cols} {DATAFLOW_NAMES[dataflow]}"


def gemm(s: Scenario) -> str:
    return f"M×K×N {s.m}×{s.k}×{s.n}"


def changed(s: Scenario, names: Sequence[str]) -> str:
    """Each of `names` that differs from its default, in words."""
    differences = s.differences()
    return "; ".join(_said(s, name) for name in names if name in differences)


def _said(s: Scenario, name: str) -> str:
    value, setting = getattr(s, name), SETTINGS[name]
    if value is True:
        return setting.label
    shown = f"{sig(value)} {setting.unit}".strip() if isinstance(value, float) else s.display(name)
    return f"{setting.label} {shown}"


def what_ifs(s: Scenario) -> list[str]:
    groups = {"What-ifs": changed(s, LOADING), "Hardware assumptions": changed(s, ASSUMPTIONS)}
    return [f"{heading}: {text}" for heading, text in groups.items() if text]


def energy_basis(s: Scenario) -> str:
    return f"Costs of {', '.join(s.display(name) for name in COSTS)}. {GENERIC_ARRAY}"


def edited_costs(s: Scenario) -> list[str]:
    edited = changed(s, COSTS)
    return [f"Edited energy costs ({edited})."] if edited else []


def footnote(s: Scenario, subject: str | None = None) -> list[str]:
    subject = subject or f"{gemm(s)} on {grid(**s.array_grid)}"
    return [". ".join([subject, *what_ifs(s)]), GENERIC_ARRAY]
