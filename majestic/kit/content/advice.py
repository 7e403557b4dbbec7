"""The one diagnosis that every screen gives, and the notices that come with a button."""

from collections.abc import Callable, Iterator, Sequence

from majestic.core.dtypes import TYPES
from majestic.core.lazy import Later
from majestic.core.settings import UNLIMITED, limits_of
from majestic.core.units import MIB, at_least, duration, percent, typed
from majestic.kit.analysis import diagnosis
from majestic.kit.analysis.diagnosis import WORTHWHILE
from majestic.kit.analysis.subject import Subject
from majestic.kit.content import wording
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Action, Metric, Notice
from majestic.server import Estimate, Tiling
from majestic.server.equations import BOTTLENECKS
from majestic.server.hardware import HARDWARE, VENDOR
from majestic.server.rates import STAND_IN, curve
from majestic.server.search import K_STEP
from majestic.server.setup import Setup
from majestic.workload.evaluation import MEMORY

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

    The fix for a fault takes the place of the screen's `step`.
    """

    def found() -> list[Notice]:
        subject = Subject.of(s, which)
        said = list(_of_workload(subject) if which == "workload" else _of_gemm(s))
        if subject.now.fault == MEMORY:
            text = f"Not runnable: it {wording.fault(subject.now)}."
            said.insert(0, Notice(text, "error", [_fit_in_memory(subject)]))
        said += _stored_only(subject.now.rows)
        if far := wording.unmeasured(s, subject.now.rows):
            text = f"Far outside the measured range, where the band may not hold: {'; '.join(far)}."
            said.append(Notice(text, "warning"))
        if step and not any(notice.actions for notice in said) and (onward := step(subject)):
            said.append(onward)
        return said

    return Later(found)


def time_metric(subject: Subject, label: str, note: str = "") -> Metric:
    """The subject's time. Split-K is our idea, so the vendor's schedule stands beside it."""
    notes = [note] if note else []
    if not subject.now.runs:
        notes = ["✗ not runnable"]
    elif subject.is_split and (both := diagnosis.schedules(subject)):
        vendors = ("" if both.exact else "over ") + duration(both.vendors.total_ns)
        notes.append(f"{vendors} on the vendor's schedule")
    now = subject.now
    return wording.time_metric(subject.setup, label, now.total_ns, "; ".join(notes), now.rows)


def remedy(subject: Subject) -> Notice | None:
    """The one change that wins most back. It stands on the subject's own screen."""
    if (best := diagnosis.best_remedy(subject)) is None:
        return None
    change = _REMEDIES.get(best.kind)
    if change is None:
        setting = SETTINGS[best.kind]
        change = f"{setting.label} of {typed(best.changes[best.kind])} {setting.unit}"
    gain = f", {wording.ratio(subject.now.total_ns / best.total_ns)}"
    if subject.now.is_lower_bound:
        gain = ""
    text = f"{change} would take {wording.time_of(subject, best.total_ns)}{gain}."
    return Notice(text, actions=[Action("Try it", best.changes)])


def link_to_remedy(subject: Subject) -> Notice | None:
    if (best := diagnosis.best_remedy(subject)) is None:
        return None
    gain = wording.ratio(subject.now.total_ns / best.total_ns)
    text = f"One change would make this {'faster' if subject.now.is_lower_bound else gain}."
    return Notice(
        text,
        actions=[Action("See which", {}, "workload" if subject.kind == "workload" else "single")],
    )


def with_split(subject: Subject) -> Notice | None:
    """What split-K would gain and what it assumes, where that is worthwhile."""
    both = diagnosis.schedules(subject)
    if both is None or both.vendors.total_ns <= WORTHWHILE * both.split.total_ns:
        return None
    text = (
        f"Split-K would take {'' if both.exact else 'at most '}{duration(both.split.total_ns)} "
        f"with {both.split.times.busy_minds:,.0f} MINDs at work, if links can carry partial sums"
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


def _stored_only(rows: Estimate) -> Iterator[Notice]:
    """A notice of each stored type that the vendor does not name, and what it is computed in."""
    computed = rows.compute_type.tolist()
    pairs = set(zip([*rows.type_a, *rows.type_b], [*computed, *computed], strict=True))
    odd = [(a, b) for a, b in pairs if a not in (b, *STAND_IN.types)]
    odd.sort(key=lambda pair: (TYPES.index(pair[0]), pair[1]))
    if clauses := [f"stored as {stored}, computed as {computed}" for stored, computed in odd]:
        yield Notice(f"Some numbers are {'; '.join(clauses)}.")


def _fit_in_memory(subject: Subject) -> Action:
    work, capacity_bytes = subject.work, float(subject.now.machine.capacity_bytes)
    if work.model and (batch := int(work.largest_batch(capacity_bytes))):
        return Action(f"Use batch {batch:,}", {"batch": batch})
    return Action("Lift the memory's limit", {"memory_gib": UNLIMITED})


def _of_workload(subject: Subject) -> Iterator[Notice]:
    if overflows := int((~subject.now.rows.fits).sum()):
        text = f"Not runnable: {overflows:,} of these overflow SRAM with the scenario's tiling."
        yield Notice(text, "error", [Action("Give each its best tiling", {"keep_tiling": False})])
