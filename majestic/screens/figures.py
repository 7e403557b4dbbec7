"""The server's figures and our readings of what the vendor leaves open, as a scenario has them."""

from typing import Any

from majestic.scenario import SETTINGS
from majestic.scenario.setup import Setup
from majestic.screens.view import Table
from majestic.server.hardware import FIGURES, HARDWARE, OPEN_QUESTIONS
from majestic.server.rates import STAND_IN_SOURCE
from majestic.server.result import table_label

_QUALIFIERS = {"rate_scale", "tile_k"}
"""What-ifs that leave our reading standing. Any other replaces it."""


def figures_table(setup: Setup) -> Table:
    changed, h, table = setup.differences(), setup.hardware, setup.rate_table

    def yours(name: str, status: str, source: str) -> list[str]:
        return ["fitted", f"Settled: {setup.fit}"] if name in setup.settled else [status, source]

    rows = []
    for name, figure in FIGURES.items():
        vendors = f"Yours. The vendor's figure is {SETTINGS[name].display(figure.value)}"
        origin = (
            yours(name, "what-if", vendors) if name in changed else [figure.status, figure.source]
        )
        rows.append([figure.label, setup.display(name), *origin])
    origin = (
        ["approximation", STAND_IN_SOURCE]
        if table.is_stand_in
        else yours("rates", "yours", "Your table")
    )
    rows.append(["MACs/cycle table", table_label(table), *origin])
    rows += [
        [SETTINGS[name].label, setup.display(name), *yours(name, "what-if", "Yours")]
        for name in HARDWARE
        if name in changed and name not in FIGURES
    ]
    hex_mib, sxm_mib = (h.aius_per_server * mib for mib in (h.sram_mib_per_aiu, h.sxm_mib_per_aiu))
    totals = {
        "MINDs per AIU": f"{h.minds_per_aiu:,}",
        "MINDs per server": f"{h.minds_per_server:,}",
        "COREs per server": f"{h.cores_per_server:,}",
        "HEX SRAM per server": f"{hex_mib:,.0f} MiB",
        "SXM per server": f"{sxm_mib:,.0f} MiB",
    }
    rows += [
        [label, total, "derived", "The product of the figures above"]
        for label, total in totals.items()
    ]
    return Table("hardware", "Every figure", ["Figure", "Value", "Status", "Source"], rows)


def readings_table(setup: Setup) -> Table:
    changed = setup.differences().keys() - ({"rates"} if setup.rate_table.is_stand_in else set())

    def in_force(question: dict[str, Any]) -> str:
        names, marked = question["what_ifs"], []
        if settled := [name for name in names if name in setup.settled]:
            marked.append(f"✓ Settled by your timings: {listed(settled)}.")
        own = [name for name in names if name in changed and name not in settled]
        if not settled and not set(own) - _QUALIFIERS:
            marked.append(question["reading"])
        return " ".join([*marked, f"Yours: {listed(own)}."] if own else marked)

    def listed(names: list[str]) -> str:
        return "; ".join(f"{SETTINGS[name].label} {setup.display(name)}" for name in names)

    rows = [
        [q["question"], in_force(q), ", ".join(SETTINGS[name].label for name in q["what_ifs"])]
        for q in OPEN_QUESTIONS
    ]
    title = "What the vendor leaves open; the first two matter most"
    return Table("readings", title, ["Question", "The reading in force", "What-if"], rows)
