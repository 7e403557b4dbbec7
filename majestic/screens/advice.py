"""The one diagnosis that every screen gives, and the notices that come with a button."""

from collections.abc import Iterator, Sequence

from majestic._dtypes import TYPES
from majestic._lazy import Later
from majestic._settings import limits_of
from majestic._units import MIB, at_least, duration, percent, typed
from majestic.analysis import diagnosis
from majestic.analysis import workload as workloads
from majestic.analysis.diagnosis import WORTHWHILE, Schedule
from majestic.analysis.subject import Subject
from majestic.scenario import SETTINGS, Scenario
from majestic.scenario.setup import Setup
from majestic.screens import wording
from majestic.screens.view import Action, Notice
from majestic.server import Estimate, Tiling
from majestic.server.equations import BOTTLENECKS
from majestic.server.hardware import HARDWARE, VENDOR
from majestic.server.rates import STAND_IN, curve
from majestic.server.search import K_STEP

_CAUSES = {
    "idle": "{lost} of the MINDs sit idle",
    "padding": "{lost} of the work is padding",
    "rate": "short chunks of K lose {lost} of the rate",
}
_REMEDIES = {
    "tiling": "A better tiling",
    "overlap": "Overlapping transfer with compute, if the hardware can,",
    "multicast": "Multicast, if the hardware can,",
}
_SPLIT_ASSUMES = "It assumes that links can carry partial sums"
_NEGLIGIBLE = 0.05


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


def notices(s: Scenario, which: str = "gemm", *, remedy: bool = False) -> Sequence[Notice]:
    """What a screen about this subject's time must say first. `remedy` adds the best change."""
    return Later(lambda: _notices(s, which, remedy))


def _notices(s: Scenario, which: str, remedy: bool) -> list[Notice]:
    subject = Subject.of(s, which)
    found = list(_of_workload(s, subject) if subject.job else _of_gemm(s))
    if s.fit and (far := wording.unmeasured(s, subject.held.rows)):
        text = f"Far outside the measured range, where the band may not hold: {'; '.join(far)}."
        found.append(Notice(text, "warning"))
    best = diagnosis.best_remedy(subject) if remedy and subject.now.fits else None
    if best and best.kind != "split":
        found.append(_remedy(subject, best))
    return [*found, *split_k(subject)]


def _remedy(subject: Subject, best: diagnosis.Remedy) -> Notice:
    change = _REMEDIES.get(best.kind)
    if change is None:
        setting = SETTINGS[best.kind]
        change = f"{setting.label} of {typed(best.changes[best.kind])} {setting.unit}"
    gain = wording.ratio(subject.now.total_ns / best.total_ns)
    text = f"{change} would win most back: {duration(best.total_ns)}, {gain}."
    return Notice(text, actions=[Action("Try it", best.changes)])


def split_k(subject: Subject) -> Iterator[Notice]:
    """Split-K is ours, so it stands beside the vendor's schedule and never in its place."""
    both, now = diagnosis.schedules(subject), subject.now
    if both is None:
        return
    minds = "MINDs at work on average" if subject.job else "MINDs at work"

    def against_vendors(split: Schedule) -> str:
        assumes = _SPLIT_ASSUMES
        if not subject.setup.pass_ns:
            assumes += " and that a pass costs nothing in itself"
        return (
            f"{duration(split.total_ns)} with {split.busy_minds:,} {minds}; the vendor's schedule "
            f"at its best takes {duration(both.vendors.total_ns)} with "
            f"{both.vendors.busy_minds:,}. {assumes}."
        )

    if diagnosis.is_split(subject):
        text = against_vendors(Schedule(now.total_ns, round(now.busy_minds), {}))
        back = Action("Use the vendor's schedule", both.vendors.changes)
        yield Notice(
            f"With split-K this takes {text}" if both.exact else f"{_SPLIT_ASSUMES}.",
            actions=[back],
        )
    elif both.vendors.total_ns > WORTHWHILE * both.split.total_ns:
        verb = "would take" if both.exact else "would take at most"
        apply = Action("Apply split-K", both.split.changes)
        yield Notice(f"Split-K {verb} {against_vendors(both.split)}", actions=[apply])


def apply_best(best: Estimate) -> Action:
    tiling = Tiling.of(best)
    return Action(f"Apply {tiling}: {duration(best.total_ns)}", tiling.changes)


def no_room_notice(setup: Setup, why: str) -> Notice:
    step = setup.tile_step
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
    if result.rate_clamped:
        k, _ = curve(setup.rate_table, result.compute_type)
        yield Notice(
            f"A chunk of K lies outside the rate table ({k[0]:,.0f} to {k[-1]:,.0f}), "
            "so the rate at its nearer end is used."
        )
    yield from _stored_only(
        {(setup.type_a, result.compute_type), (setup.type_b, result.compute_type)}
    )


def _stored_only(pairs: set[tuple[str, str]]) -> Iterator[Notice]:
    """Of these pairs of a stored and a compute type, those that the vendor does not name."""
    odd = [(a, b) for a, b in pairs if a not in (b, *STAND_IN.types)]
    odd.sort(key=lambda pair: (TYPES.index(pair[0]), pair[1]))
    if clauses := [f"stored as {stored}, computed as {computed}" for stored, computed in odd]:
        yield Notice(
            f"Some numbers are {'; '.join(clauses)}: fewer bytes may move, at no new rate."
        )


def _of_workload(s: Scenario, subject: Subject) -> Iterator[Notice]:
    assert subject.job
    bill, result = workloads.bill(subject.job), subject.held.rows
    if overflows := int((~bill.frame.fits).sum()):
        text = f"Not runnable: {overflows:,} of these overflow SRAM with the scenario's tiling."
        yield Notice(text, "error", [Action("Give each its best tiling", {"keep_tiling": False})])
    computed = result.compute_type.tolist()
    operands = (result.type_a.tolist(), result.type_b.tolist())
    yield from _stored_only(
        {pair for stored in operands for pair in zip(stored, computed, strict=True)}
    )
