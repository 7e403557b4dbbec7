"""From a job's entry to the scenario that has it in view, and to the library's Job."""

from dataclasses import replace

from majestic.core.units import percent
from majestic.features.study.entries import Cells, Entry, changes_of, shape_of
from majestic.kit.analysis.subject import gemm_of
from majestic.kit.content import wording
from majestic.kit.scenario import Scenario
from majestic.kit.workload_settings import WorkloadSettings
from majestic.server.inputs import PER_GEMM
from majestic.server.setup import Setup
from majestic.study import Job
from majestic.workload import Model
from majestic.workload.timing import STEP

_SOURCES = {"preset": "preset", "config": "config", "gemms": "table"}
_JOB_WORDS = {
    "weights": "{} weights",
    "type_b": "{} weights",
    "activations": "{} activations",
    "type_a": "{} activations",
    "kv": "{} cache",
    "logits": "{} logits",
}


def settings_showing(job: Entry) -> Cells:
    """Those that make the job a scenario's subject, with defaults where it says nothing."""
    own = changes_of(job)
    if "m" in own:
        defaults = {name: getattr(Setup, name) for name in PER_GEMM}
        return defaults | own | {"subject": "gemm", "auto_tiling": True}
    source = next(source for key, source in _SOURCES.items() if key in own)
    defaults = {name: getattr(WorkloadSettings, name) for name in STEP}
    return defaults | own | {"subject": "workload", "source": source, "keep_tiling": False}


def job_from(entry: Entry) -> Job:
    s = Scenario().changed(**settings_showing(entry))
    name = _name(entry, s)
    if s.subject == "workload":
        return Job(s.workload, entry["share"], name=name, **s.step)
    # The types are the job's and not the row's, so that an option can change them.
    gemm = replace(gemm_of(s), name=shape_of(entry), type_a=None, type_b=None)
    return Job(gemm, entry["share"], name=name, activations=s.type_a, weights=s.type_b)


def _name(entry: Entry, s: Scenario) -> str:
    """What it runs, and whatever else it sets that is not the default."""
    if s.subject == "gemm":
        parts = [shape_of(entry)]
    elif isinstance(s.workload, Model):
        parts = wording.model_step(entry.get("name", s.preset), s.phase, s.batch, s.tokens)
    else:
        parts = [entry["name"]]
    unusual = {key: x for key, x in entry.items() if x != getattr(Scenario, key, x)}
    parts += [words.format(unusual[key]) for key, words in _JOB_WORDS.items() if key in unusual]
    if "op_kind" in unusual:
        parts.append(s.display("op_kind").lower())
    if "b_on_chip" in unusual:
        parts.append(f"{percent(s.b_on_chip)} of B on chip")
    return ", ".join(parts)
