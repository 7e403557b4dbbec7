"""The diagnosis in the words that every screen uses, and the notices that come with a button."""

from collections.abc import Callable, Iterator, Sequence

from majestic.core.dtypes import TYPES
from majestic.core.lazy import Later
from majestic.core.messages import Message
from majestic.core.settings import UNLIMITED, limits_of
from majestic.core.units import MIB, at_least, capitalised, duration, percent, sig, typed
from majestic.kit.analysis.diagnosis import WORTHWHILE, Loss, Remedy, diagnose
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

_LOSSES = {
    "idle": ("idle MINDs", "{share} of the MINDs sit idle"),
    "padding": ("padding", "{share} of the work is padding"),
    "rate": ("short chunks of K", "they lose {share} of the rate"),
    "overlap": ("the lack of overlap", "it adds {share} of the time"),
    "transfer": ("the links", "they add {share} of the time"),
}
"""For each cause: its name, and how large it is."""
_REMEDIES = {
    "tiling": ("the best tiling", ""),
    "allow_split": ("split-K", "links can carry partial sums"),
    "overlap": ("overlap", "transfer can hide behind compute"),
    "edge": ("clipping", "a MIND can skip a tile's padding"),
    "multicast": ("multicast", "MINDs can share a transfer"),
    "type_b": ("B in FP8", ""),
}
"""For each kind that is not simply a figure: its name, and what it supposes."""

Step = Callable[[Subject], Notice | None]
"""Gives a screen's next step, if it has one."""


def time_and_floor(subject: Subject) -> str:
    """Such as "22.2 µs on 12 AIUs, 1.2× the 18.4 µs that reading B from memory needs"."""
    found = diagnose(subject)
    time = f"{wording.time_of(subject, found.total_ns)} on {wording.aius(subject.setup)}"
    floor = duration(found.floor_ns)
    if found.gap is None:
        return f"{time}; {floor_needs(subject)} {floor}"
    return f"{time}, {sig(found.gap)}× the {floor} that {floor_needs(subject)}"


def floor_needs(subject: Subject) -> str:
    """What sets the floor, with its verb."""
    found = diagnose(subject)
    if not found.has_one_floor:
        return "memory and compute need" if found.floor == "memory" else "compute and memory need"
    if found.floor == "compute":
        return "computing at the peak needs"
    if subject.kind == "workload":
        return "reading from memory needs"
    return "reading B from memory needs" if found.only_b_is_read else "memory traffic needs"


def bound(subject: Subject) -> str:
    """Such as "memory-bound". Far above its floor, that alone would point at the wrong thing."""
    found = diagnose(subject)
    if loss := found.held_back_by:
        return f"{found.floor}-bound at best, and held back by {loss_name(loss)}"
    return f"{found.floor}-bound"


def _binding(subject: Subject) -> str:
    found = diagnose(subject)
    return f"held back by {loss_name(loss)}" if (loss := found.held_back_by) else bound(subject)


def in_brief(subject: Subject) -> str:
    """The diagnosis in a few words, for a cell or a note."""
    gap = diagnose(subject).gap
    return f"{_binding(subject)}, {sig(gap)}× its floor" if gap else _binding(subject)


def floor_metric(subject: Subject) -> Metric:
    """The diagnosis, for a screen whose headline answers another question."""
    found = diagnose(subject)
    if found.gap is None:
        return Metric("Floor", duration(found.floor_ns), f"set by {found.floor}")
    return Metric(
        label=capitalised(_binding(subject)),
        value=f"{sig(found.gap)}× its floor",
        note=f"{floor_needs(subject)} {duration(found.floor_ns)}",
    )


def loss_name(loss: Loss) -> str:
    return _LOSSES[loss.cause][0] if loss.cause in _LOSSES else BOTTLENECKS[loss.cause]


def loss_size(loss: Loss) -> str:
    share = "over 99.9%" if 0.999 < loss.share < 1 else percent(loss.share)
    if loss.cause in _LOSSES:
        return _LOSSES[loss.cause][1].format(share=share)
    return f"it adds {share} of the time"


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
    found, notes = diagnose(subject), [note] if note else []
    if subject.now.is_lower_bound:
        notes.insert(0, "at least")
    if not subject.now.runs:
        notes = ["✗ not runnable"]
    elif subject.is_split and (vendors := found.vendors_schedule):
        about = "" if found.schedules_are_exact else "about "
        notes.append(f"{about}{duration(vendors.total_ns)} on the vendor's schedule")
    now = subject.now
    return wording.time_metric(
        subject.setup,
        label,
        now.total_ns,
        note="; ".join(notes),
        timed=now.rows,
        repeats=now.operations.repeat,
    )


def remedy(subject: Subject) -> Notice | None:
    """What to do about the gap, and then about the floor. It stands on the subject's own screen."""
    found = diagnose(subject)
    sentences, actions = _of_the_gap(subject), []
    if found.remedy:
        actions.append(try_remedy(found.remedy))
    if lower := found.floor_remedy:
        time = wording.time_of(subject, lower.total_ns)
        sentences.append(f"{capitalised(_change(lower))} would lower the floor, and take {time}.")
        actions.append(try_remedy(lower))
    return Notice(" ".join(sentences), actions=actions) if sentences else None


def link_to_remedy(subject: Subject) -> Notice | None:
    """The same words on the gap, for another screen. Its button leads to the subject's own."""
    if not (sentences := _of_the_gap(subject)):
        return None
    screen = "workload" if subject.kind == "workload" else "single"
    return Notice(" ".join(sentences), actions=[Action("See why", {}, screen)])


def _of_the_gap(subject: Subject) -> list[str]:
    """The change that closes most of it. Where none does, a loss that is worth more leads."""
    found, sentences = diagnose(subject), []
    best = found.remedy
    least_ns = best.total_ns if best else found.total_ns
    if found.gap and found.losses and not found.closes_most(least_ns):
        worst = found.losses[0]
        if least_ns > WORTHWHILE * worst.without_ns:
            gain = found.total_ns / worst.without_ns
            sentences.append(f"The largest loss, {sig(gain)}×, is to {loss_name(worst)}.")
    if best:
        gain_words = f", {wording.ratio(found.total_ns / best.total_ns)}" if found.gap else ""
        time = wording.time_of(subject, best.total_ns)
        sentences.append(f"{supposing(best)} would take {time}{gain_words}.")
    return sentences


def supposing(remedy: Remedy) -> str:
    """The change and what it supposes of the hardware, to begin a sentence."""
    name = capitalised(_change(remedy))
    if remedy.kind in _REMEDIES and (supposed := _REMEDIES[remedy.kind][1]):
        return f"{name}, if {supposed},"
    return name


def try_remedy(remedy: Remedy) -> Action:
    name = _REMEDIES[remedy.kind][0] if remedy.kind in _REMEDIES else _figure(remedy)
    return Action(f"Try {name}", remedy.changes)


def _change(remedy: Remedy) -> str:
    if remedy.kind in _REMEDIES:
        return _REMEDIES[remedy.kind][0]
    return f"{SETTINGS[remedy.kind].label} of {_figure(remedy)}"


def _figure(remedy: Remedy) -> str:
    return f"{typed(remedy.changes[remedy.kind])} {SETTINGS[remedy.kind].unit}"


def with_split(subject: Subject) -> Notice | None:
    """What split-K would gain and what it assumes, where that is worthwhile."""
    found = diagnose(subject)
    vendors, split = found.vendors_schedule, found.best_schedule
    if vendors is None or split is None or vendors.total_ns <= WORTHWHILE * split.total_ns:
        return None
    about = "" if found.schedules_are_exact else "about "
    free_passes = "" if subject.setup.pass_ns else " and a pass costs nothing in itself"
    text = (
        f"Split-K would take {about}{duration(split.total_ns)} with "
        f"{split.times.busy_minds:,.0f} MINDs at work, if links can carry partial sums"
        f"{free_passes}."
    )
    return Notice(text, actions=[Action("Apply split-K", split.changes)])


def would_take(subject: Subject) -> str:
    """The verb between a GEMM and its time."""
    if subject.now.runs:
        return "takes"
    return f"does not fit in {subject.now.fault}. If it did, it would take"


def apply_best(best: Estimate) -> Action:
    tiling = Tiling.of(best)
    return Action(f"Apply {tiling}: {duration(best.total_ns)}", tiling.changes)


def no_room_notice(setup: Setup, why: Message) -> Notice:
    step, text = setup.tile_step, f"{wording.with_labels(why)}."
    needed_mib = at_least(setup.estimate(**Tiling(step, step, K_STEP)._asdict()).hex_bytes / MIB)
    if needed_mib > limits_of(SETTINGS["sram_mib"]).high:
        changes = {name: getattr(VENDOR, name) for name in HARDWARE}
        return Notice(text, "error", [Action("Restore the vendor's hardware", changes)])
    changes = {"sram_mib": needed_mib, "auto_tiling": True}
    return Notice(text, "error", [Action(f"Give a HEX {typed(needed_mib)} MiB", changes)])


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
