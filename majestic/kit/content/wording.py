"""Words that several screens share."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from majestic.core.checks import Values
from majestic.core.dtypes import TYPES
from majestic.core.messages import Message
from majestic.core.settings import UNLIMITED, settings_of
from majestic.core.units import bandwidth, counted, duration, sig, size
from majestic.kit.analysis.subject import Subject, workload_of
from majestic.kit.charts.chart import NOT_RUNNABLE
from majestic.kit.charts.marks import shortened
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Metric
from majestic.server import Estimate
from majestic.server.hardware import HARDWARE, SCOPE_NAMES, VENDOR
from majestic.server.rates import STAND_IN
from majestic.server.result import design_of
from majestic.server.setup import WHAT_IFS, Setup
from majestic.workload import Model
from majestic.workload.evaluation import MEMORY, Times

_SAID_ELSEWHERE = ("count", "split_k", "overlap", "bandwidth_scope")
_FAR_OUTSIDE = "far outside the measured range"


def shape(setup: Setup) -> str:
    sides = f"{setup.m}×{setup.k}×{setup.n}"
    return sides if setup.count == 1 else f"{setup.count:,} of {sides}"


def workload(s: Scenario) -> str:
    """The workload by name, with the types that its rows were really timed in."""
    work = workload_of(s)
    source, operations = work.source, work.operations
    if isinstance(source, Model):
        tokens = source.image.tokens if source.image else s.tokens
        parts = model_step(shortened(source.name, 40), s.phase, s.batch, tokens)
        weights = weight_types(s, source)
        if {weights, s.activations} != {"BF16"}:
            parts.append(f"{s.activations}×{weights}")
        if (kv := source.kv_type(s.kv)) != "BF16":
            parts.append(f"{kv} cache")
        if s.logits == "all":
            parts.append("all logits")
        return ", ".join(parts)
    if s.source == "conv":
        c = s.conv
        image = f"{c.height}×{c.width}×{c.channels}"
        parts = [f"A {c.filter_height}×{c.filter_width} convolution of {image}"]
        if c.groups > 1:
            parts.append(f"{c.groups:,} groups")
    elif s.gemms and s.gemms.name:
        parts = [shortened(s.gemms.name, 40), counted(len(operations), "row")]
    elif source.origin != "table":
        parts = [f"Your {source.origin}", counted(len(operations), "row")]
    else:
        parts = [
            f"{'Your' if s.gemms else 'The example'} table of {counted(len(operations), 'row')}"
        ]
    if s.source == "conv" and s.batch > 1:
        parts.append(f"batch {s.batch:,}")
    a, b = _type_names(operations.type_a), _type_names(operations.type_b)
    return ", ".join(parts if a == b == "BF16" else [*parts, f"{a}×{b}"])


def model_step(name: str, phase: str, batch: int, tokens: int) -> list[str]:
    length = f"context {tokens:,}" if phase == "decode" else counted(tokens, "token")
    return [f"{name} {phase}", f"batch {batch:,}", length]


def _type_names(positions: Values) -> str:
    return "/".join(TYPES[position] for position in np.unique(positions))


def weight_types(s: Scenario, model: Model) -> str:
    """The chosen type, or else those that the model's checkpoint is stored in."""
    if s.weights in TYPES:
        return s.weights
    return "/".join(dict.fromkeys(entry.type for entry in model.checkpoint)) or model.unquantised


def subject(s: Scenario) -> str:
    return workload(s) if s.subject == "workload" else shape(s)


def total(s: Scenario, which: str | None = None) -> str:
    about = Subject.of(s, which)
    return time_of(about, about.now.total_ns)


def time_of(subject: Subject, total_ns: float) -> str:
    return f"{'at least ' if subject.now.is_lower_bound else ''}{duration(total_ns)}"


def memory(setup: Setup) -> str:
    """The memory's bandwidth for one AIU, and for all that are in use."""
    if math.isinf(gbps := setup.in_force("memory_gbps")):
        return UNLIMITED
    return f"{sig(gbps)} GB/s, {bandwidth(setup.total_memory_gbps)} in all"


def aius(setup: Setup) -> str:
    return counted(setup.aius_in_use, "AIU")


def overlap(setup: Setup) -> str:
    return "full overlap" if setup.overlap else "no overlap"


def ratio(factor: float) -> str:
    """Such as "2× faster", for a rival or baseline that takes `factor` times as long."""
    if abs(factor - 1) < 0.005:
        return "the same"
    return f"{sig(factor)}× faster" if factor > 1 else f"{sig(1 / factor)}× slower"


def than(factor: float) -> str:
    worded = ratio(factor)
    return f"{worded} as" if worded == "the same" else f"{worded} than"


def what_ifs(setup: Setup, also: Sequence[str] = ()) -> dict[str, str]:
    """Each what-if that is not at its default, or at a fit's value, in words."""
    settings, split = settings_of(type(setup)), "allow_split" if setup.auto_tiling else "split_k"
    names = (*WHAT_IFS, "allow_split", split, *HARDWARE)
    return {
        name: f"{settings[name].label} {_rounded(setup, name)}"
        for name in (*names, *also)
        if name in settings and getattr(setup, name) != setup.usual(name)
    }


def _rounded(setup: Setup, name: str) -> str:
    """A setting's value. One that was computed, and not typed, may have sixteen digits."""
    if name == "memory_gbps":
        return memory(setup)
    value = getattr(setup, name)
    if isinstance(value, float):
        value = float(f"{value:.6g}" if value >= 1 else f"{value:.3g}")
    return settings_of(type(setup))[name].display(value)


def fitted(setup: Setup) -> str:
    """The fit in force, with whatever now speaks against it; empty where there is none."""
    if setup.fit is None:
        return ""
    clauses = [str(setup.fit)]
    if not setup.fit.describes:
        clauses.append("the model does not describe that machine")
    if labels := [settings_of(Setup)[name].label for name in setup.changed_since_fit]:
        clauses.append(f"changed by hand since the fit: {', '.join(labels)}")
    return "; ".join(clauses)


def unmeasured(setup: Setup, timed: Estimate) -> list[str]:
    """Where these GEMMs lie far from the timings of a fit."""
    return setup.fit.unmeasured(design_of(timed)) if setup.fit else []


def rests_on(setup: Setup) -> str:
    link = f"one link per {SCOPE_NAMES[setup.bandwidth_scope]}"
    if setup.fit:
        assumed = "" if "bandwidth_scope" in setup.settled else " assumed"
        return f"Times are {fitted(setup)}; {link}{assumed}"
    table = setup.rate_table
    rates = "a stand-in MACs/cycle (our guess)"
    if not table.is_stand_in:
        rates = f"the MACs/cycle table “{table.name}”"
    if setup.memory_gbps is None:
        claim = f"the claimed {bandwidth(setup.total_memory_gbps)} memory"
        if setup.aius_in_use != VENDOR.aius_per_server:
            claim = f"the claimed {sig(setup.in_force('memory_gbps'))} GB/s of memory per AIU"
        return f"Times rest on {rates}, {link} and {claim}"
    return f"Times rest on {rates} and {link}"


def band(setup: Setup, low: str, high: str) -> str:
    """The range that the fit in force gives a figure."""
    stale = ", but changed by hand since" if setup.changed_since_fit else ""
    return f"{low} to {high} by your timings{stale}"


def time_metric(
    setup: Setup,
    label: str,
    total_ns: float,
    note: str,
    timed: Estimate | None = None,
    repeats: Values = 1,
) -> Metric:
    """A screen's headline time on the server. `timed` holds its GEMMs, if not the setup's own."""
    if setup.fit:
        timed = timed or setup.result
        ratios = setup.fit.band_around(total_ns, design_of(timed), repeats)
        low, high = (duration(total_ns * ratio) for ratio in ratios)
        own_band = band(setup, low, high)
        if not setup.changed_since_fit and unmeasured(setup, timed):
            own_band += f", but {_FAR_OUTSIDE}"
        # It comes first, or it would read as the band of a time in the note.
        note = f"{own_band}; {note}" if note else own_band
    return Metric(label, duration(total_ns), note)


def footnote(setup: Setup, subject: str | None = None, also: Sequence[str] = ()) -> list[str]:
    """For inside a chart. `subject` stands in for the scenario's own GEMM and its tiling.

    `also` has a screen's own what-ifs.
    """
    warnings, basis = [], rests_on(setup)
    if subject is None:
        tile = "automatic tile" if setup.auto_tiling else "tile"
        subject = f"M×K×N {shape(setup)}, {types(setup)}, {tile} {setup.tiling}"
        if unmeasured(setup, setup.result):
            basis += f"; {_FAR_OUTSIDE}"
        if not setup.result.fits:
            warnings.append(f"{NOT_RUNNABLE}: {overflow(setup.result)}")
        elif why_not := fault(Subject.of_gemm(setup).now):
            warnings.append(f"{NOT_RUNNABLE}: {why_not}")
    changed = (text for name, text in what_ifs(setup, also).items() if name not in _SAID_ELSEWHERE)
    return ["; ".join([subject, aius(setup), overlap(setup), *changed]), basis, *warnings]


def workload_footnote(s: Scenario) -> list[str]:
    about = Subject.of(s, "workload")
    tiling = "best tiling per GEMM" if about.setup.auto_tiling else f"tile {s.tiling}"
    scenario, basis = footnote(about.setup, f"{workload(s)}; {tiling}; GEMM time only")
    if unmeasured(s, about.now.rows):
        basis += f"; partly {_FAR_OUTSIDE}"
    if about.now.runs:
        return [scenario, basis]
    return [scenario, basis, f"{NOT_RUNNABLE}: {fault(about.now)}"]


def fault(times: Times[Any]) -> str:
    """Why the server cannot run it, as a clause that follows the work's name; empty if it can."""
    if times.fault != MEMORY:
        return "" if times.runs else "overflows SRAM"
    needed, held = size(float(times.held_bytes)), size(float(times.machine.capacity_bytes))
    if needed == held:
        short = size(float(times.held_bytes - times.machine.capacity_bytes))
        return f"needs {short} more than the server's {held} of memory"
    return f"needs {needed} of the server's {held} of memory"


def subject_footnote(s: Scenario) -> list[str]:
    return workload_footnote(s) if s.subject == "workload" else footnote(s)


def types(setup: Setup) -> str:
    stored, computed = (setup.type_a, setup.type_b), setup.result.compute_type
    if {*stored} <= {computed, *STAND_IN.types}:
        return "×".join(stored)
    return f"stored as {'×'.join(stored)}, computed as {computed}"


def overflow(result: Estimate) -> str:
    needed_bytes, held_bytes = result.hex_bytes, result.hardware.sram_bytes
    if needed_bytes > held_bytes and size(needed_bytes) == size(held_bytes):
        return f"needs {size(needed_bytes - held_bytes)} more than a HEX's {size(held_bytes)}"
    return f"needs {size(needed_bytes)} of a HEX's {size(held_bytes)}"


def unrunnable(result: Estimate) -> str:
    """A mark to append to a metric's note, if the tiling overflows SRAM."""
    return "" if result.fits else "; ✗ not runnable"


GENERIC_ARRAY = "A generic array, not a disclosed Majestic CORE"


def with_labels(refusal: Message) -> str:
    """With each setting called what its control is."""
    return refusal.renamed({name: f"“{setting.label}”" for name, setting in SETTINGS.items()})
