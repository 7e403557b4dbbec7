"""The server's figures, and what we assume where the vendor is silent, as a scenario has them."""

from typing import Any

from majestic.core.provenance import Figure
from majestic.kit.content import wording
from majestic.kit.scenario import SETTINGS
from majestic.kit.view import Table
from majestic.server.fit import FITTED
from majestic.server.hardware import FIGURES, HARDWARE, OPEN_QUESTIONS, PUBLISHED
from majestic.server.rates import STAND_IN_SOURCE
from majestic.server.result import table_label
from majestic.server.setup import Setup, values_of

_QUALIFIERS = {"rate_scale", "tile_k"}
"""What-ifs that leave our assumption standing. Any other replaces it."""


def _fitted(setup: Setup) -> list[str]:
    """The inputs whose values are the fit's: those that it settled, or moved without settling."""
    if setup.fit is None:
        return []
    fitted = list(setup.settled)
    for name in FITTED:
        is_moved = getattr(setup, name) != setup.own(name)
        if is_moved and name not in fitted and name not in setup.changed_since_fit:
            fitted.append(name)
    return fitted


def _changed(setup: Setup) -> set[str]:
    """The settings whose value in force is not the default."""
    in_force = values_of(setup).items()
    return {name for name, value in in_force if value != getattr(Setup, name)}


def figures_table(setup: Setup) -> Table:
    changed, h, table = _changed(setup), setup.hardware, setup.rate_table
    fitted = _fitted(setup)

    def origin(name: str, usual: list[str], if_changed: list[str]) -> list[str]:
        """Its cells under Status and Source."""
        if name in fitted:
            how = "Settled" if name in setup.settled else "Undecided"
            return ["fitted", f"{how}: {setup.fit}"]
        return if_changed if name in changed else usual

    def vendors(name: str, figure: Figure, value: str) -> list[str]:
        yours = f"Yours. The vendor's figure is {SETTINGS[name].display(figure.value)}"
        usual = [figure.status, figure.source]
        return [figure.label, value, *origin(name, usual, ["what-if", yours])]

    rows = [vendors(name, figure, setup.display(name)) for name, figure in FIGURES.items()]
    rows.append(vendors("memory_gbps", PUBLISHED["memory_gbps"], wording.memory(setup)))
    rows.append(vendors("memory_gib", PUBLISHED["memory_gib"], setup.display("memory_gib")))
    stand_in = ["approximation", STAND_IN_SOURCE]
    rates = stand_in if table.is_stand_in else origin("rates", stand_in, ["yours", "Your table"])
    rows.append(["MACs/cycle table", table_label(table), *rates])
    rows += [
        [SETTINGS[name].label, setup.display(name), *origin(name, [], ["what-if", "Yours"])]
        for name in HARDWARE
        if name in (*changed, *fitted) and name not in FIGURES
    ]
    hex_mib = h.aius_per_server * h.sram_mib_per_aiu
    sxm_mib = h.aius_per_server * h.sxm_mib_per_aiu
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
    return Table(
        "hardware", "Every figure of the server", ["Figure", "Value", "Status", "Source"], rows
    )


def open_questions_table(setup: Setup) -> Table:
    changed = _changed(setup)
    if setup.rate_table.is_stand_in:
        changed.discard("rates")
    fitted = _fitted(setup)

    def in_force(question: dict[str, Any]) -> str:
        names, marked = question["what_ifs"], []
        if settled := [name for name in names if name in setup.settled]:
            marked.append(f"✓ Settled by your timings: {listed(settled)}.")
        if leaning := [name for name in names if name in fitted and name not in settled]:
            marked.append(f"Fitted, but undecided: {listed(leaning)}.")
        own = [name for name in names if name in changed and name not in fitted]
        if not marked and _QUALIFIERS.issuperset(own):
            marked.append(question["assumption"])
        if own:
            marked.append(f"Yours: {listed(own)}.")
        return " ".join(marked)

    def listed(names: list[str]) -> str:
        return "; ".join(f"{SETTINGS[name].label} {setup.display(name)}" for name in names)

    rows = [
        [q["question"], in_force(q), ", ".join(SETTINGS[name].label for name in q["what_ifs"])]
        for q in OPEN_QUESTIONS
    ]
    title = "What the vendor leaves open; the first two matter most"
    return Table("assumptions", title, ["Question", "What is assumed", "What-if"], rows)
