"""The one diagnosis that every screen gives, and the notices that come with a button."""

from collections.abc import Callable, Iterator, Sequence

from majestic.core.dtypes import TYPES
from majestic.core.lazy import Later
from majestic.core.settings import UNLIMITED, limits_of
from majestic.core.units import MIB, at_least, duration, percent, typed
from majestic.kit.analysis import diagnosis
from majestic.kit.analysis import workload as workloads
from majestic.kit.analysis.diagnosis import WORTHWHILE
from majestic.kit.analysis.subject import Subject
from majestic.kit.content import wording
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Action, Notice
from majestic.server import Estimate, Tiling
from majestic.server.equations import BOTTLENECKS
from majestic.server.hardware import HARDWARE, VENDOR
from majestic.server.rates import STAND_IN, curve
from majestic.server.search import K_STEP
from majestic.server.setup import Setup

_CAUSES = {
    "idle": "{lost} of the MINDs sit idle",
    "padding": "{lost} of the work is padding",
    "rate": "short chunks of K lose {lost} of the rate",
}
_REMEDIES = {
    "tiling": "A better tiling",
    "allow_split": "Split-K, if links can carry partial sums,",
    "overlap": "Overlapping transfer with compute, if the hardware can,",
    "multicast": "Multicast, if the hardware can,",
}
_NEGLIGIBLE = 0.05

Step = Callable[[Subject], Notice | None]
"""Gives a screen's next step, if it has one."""


def cause(subject: Subject) -> str:
    """The largest loss, as a clause."""
    name, lost = diagnosis.largest_loss(subject)
    if lost < _NEGLIGIBLE:
        return f"nothing loses more than {percent(_NEGLIGIBLE)} of the peak"
    return loss(name, lost)


def loss(name: str, lost: float) -> str:
    share = "over 99.9%" if 0.999 < lost < 1 else percent(lost)
    if name in _CAUSES:
        return _CAUSES[name].format(lost=share)
    return f"{share} of the time is spent waiting on {BOTTLENECKS[name]}"


def notices(s: Scenario, which: str = "gemm", step: Step | None = None) -> Sequence[Notice]:
    """What a screen about this subject's time must say first, and then one next step.

    The way back from split-K, or the fix for an overflow, takes the place of the screen's `step`.
    """

    def found() -> list[Notice]:
        subject = Subject.of(s, which)
        said = list(_of_workload(s, subject) if subject.workload else _of_gemm(s))
        if s.fit and (far := wording.unmeasured(s, subject.held.rows)):
            text = f"Far outside the measured range, where the band may not hold: {'; '.join(far)}."
            said.append(Notice(text, "warning"))
        onward = without_split(subject)
        if step and not onward and not any(notice.actions for notice in said):
            onward = step(subject)
        return [*said, *filter(None, [onward])]

    return Later(found)


def remedy(subject: Subject) -> Notice | None:
    """The one change that wins most back. It stands on the subject's own screen."""
    if (best := diagnosis.best_remedy(subject)) is None:
        return None
    change = _REMEDIES.get(best.kind)
    if change is None:
        setting = SETTINGS[best.kind]
        change = f"{setting.label} of {typed(best.changes[best.kind])} {setting.unit}"
    gain = f", {wording.ratio(subject.now.total_ns / best.total_ns)}" if subject.is_whole else ""
    text = f"{change} would take {wording.time_of(subject, best.total_ns)}{gain}."
    return Notice(text, actions=[Action("Try it", best.changes)])


def link_to_remedy(subject: Subject) -> Notice | None:
    if (best := diagnosis.best_remedy(subject)) is None:
        return None
    gain = wording.ratio(subject.now.total_ns / best.total_ns) if subject.is_whole else "faster"
    text = f"One change would make this {gain}."
    return Notice(
        text, actions=[Action("See which", {}, "workload" if subject.workload else "single")]
    )


def without_split(subject: Subject) -> Notice | None:
    """With split-K in use, a notice of the time on the vendor's schedule, and a button for it."""
    if not diagnosis.is_split(subject) or (both := diagnosis.schedules(subject)) is None:
        return None
    vendors = f" The vendor's schedule takes {duration(both.vendors.total_ns)} at best."
    back = Action("Use the vendor's schedule", both.vendors.changes)
    return Notice(f"Split-K is our idea.{vendors if both.exact else ''}", actions=[back])


def with_split(subject: Subject) -> Notice | None:
    """What split-K would gain and what it assumes, where that is worthwhile."""
    both = diagnosis.schedules(subject)
    if both is None or both.vendors.total_ns <= WORTHWHILE * both.split.total_ns:
        return None
    text = (
        f"Split-K would take {'' if both.exact else 'at most '}{duration(both.split.total_ns)} "
        f"with {both.split.outcome.busy_minds:,.0f} MINDs at work, if links can carry partial sums"
        f"{'' if subject.setup.pass_ns else ' and a pass costs nothing in itself'}."
    )
    return Notice(text, actions=[Action("Apply split-K", both.split.changes)])


def apply_best(best: Estimate) -> Action:
    tiling = Tiling.of(best)
    return Action(f"Apply {tiling}: {duration(best.total_ns)}", tiling.changes)


def no_room_notice(setup: Setup, why: str) -> Notice:
    step, why = setup.tile_step, f"{wording.with_labels(why)}."
    needed_mib = at_least(setup.estimate(**Tiling(step, step, K_STEP)._asdict()).hex_bytes / MIB)
    if needed_mib > limits_of(SETTINGS["sram_mib"]).high:
        changes = {name: getattr(VENDOR, name) for name in HARDWARE}
        return Notice(why, "error", [Action("Restore the vendor's hardware", changes)])
    changes = {"sram_mib": needed_mib, "auto_tiling": True}
    return Notice(why, "error", [Action(f"Give a HEX {typed(needed_mib)} MiB", changes)])


def _of_gemm(setup: Setup) -> Iterator[Notice]:
    result = setup.result
    if not result.fits and (why := setup.no_room()):
        yield no_room_notice(setup, why)
    elif not result.fits:
        automatic = Action("Tile automatically", {"auto_tiling": True})
        text = f"Not runnable: {wording.overflow(result)}."
        yield Notice(text, "error", [apply_best(setup.best()), automatic])
    elif result.rate_clamped:
        k, _ = curve(setup.rate_table, result.compute_type)
        yield Notice(
            f"A chunk of K lies outside the rate table ({k[0]:,.0f} to {k[-1]:,.0f}), "
            "so it takes the nearest rate."
        )
    yield from _stored_only(
        {(setup.type_a, result.compute_type), (setup.type_b, result.compute_type)}
    )


def _stored_only(pairs: set[tuple[str, str]]) -> Iterator[Notice]:
    """A notice of each stored type that the vendor does not name, and what it is computed in."""
    odd = [(a, b) for a, b in pairs if a not in (b, *STAND_IN.types)]
    odd.sort(key=lambda pair: (TYPES.index(pair[0]), pair[1]))
    if clauses := [f"stored as {stored}, computed as {computed}" for stored, computed in odd]:
        yield Notice(f"Some numbers are {'; '.join(clauses)}.")


def _fit_in_memory(s: Scenario, bill: workloads.Bill) -> Action:
    weight_bytes, needed_bytes = bill.footprint.weight_bytes, bill.footprint.resident_bytes
    room_bytes = s.in_force("memory_gib") * 2**30 - weight_bytes
    batch = int(s.batch * room_bytes / (needed_bytes - weight_bytes)) if room_bytes > 0 else 0
    if batch and s.source != "table":
        return Action(f"Use batch {batch:,}", {"batch": batch})
    return Action("Lift the memory's limit", {"memory_gib": UNLIMITED})


def _of_workload(s: Scenario, subject: Subject) -> Iterator[Notice]:
    assert subject.workload
    bill, result = workloads.bill(subject.workload), subject.held.rows
    if overflows := int((~result.fits).sum()):
        text = f"Not runnable: {overflows:,} of these overflow SRAM with the scenario's tiling."
        yield Notice(text, "error", [Action("Give each its best tiling", {"keep_tiling": False})])
    if shortage := wording.memory_overflow(s):
        yield Notice(f"Not runnable: {shortage}.", "error", [_fit_in_memory(s, bill)])
    computed = result.compute_type.tolist()
    operands = (result.type_a.tolist(), result.type_b.tolist())
    yield from _stored_only(
        {pair for stored in operands for pair in zip(stored, computed, strict=True)}
    )
