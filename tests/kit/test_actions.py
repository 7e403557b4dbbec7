"""After any steps in the real app, nothing has leaked, nothing is lost, and the link says it all.

The machine keeps its own account of which files the user has, and never asks the scenario.
"""

import json
from dataclasses import dataclass, field, replace

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from majestic import gpu
from majestic.kit.catalogue import SCREENS, view_or_notice
from majestic.kit.content import wording
from majestic.kit.links.documents import DOCUMENTS, in_use, put_aside
from majestic.kit.links.file import from_file, to_file_text
from majestic.kit.links.link import from_link, to_link
from majestic.kit.scenario import Scenario
from majestic.shell.report import Pack
from tests.kit.user import User
from tests.shell.driver import basis, warnings

# Each file is named by a figure that only it has, so that a copy of its content is seen too.
RATES = {mark: f"k,bf16,fp8\n64,900,{mark}\n4096,3000,{mark}\n" for mark in ("54321", "65432")}
TABLES = {mark: f"name,m,k,n\nrow,64,512,{mark}\n" for mark in ("76543", "87654")}
CONFIGS = {"98765": json.dumps({"model_type": "llama", "vocab_size": 98765})}
FILES = RATES | TABLES | CONFIGS
WHAT_IFS = {
    "bandwidth_gbps": ["256", "100"],
    "memory_gbps": ["500", "unlimited"],
    "clock_ghz": ["1", "2"],
    "bandwidth_scope": ["mind", "hex"],
}


@dataclass(frozen=True)
class Holdings:
    """What a scenario should have. Files are given by their marks."""

    rates: str | None = None
    workload: str | None = None
    fit: bool = False
    baseline: frozenset | None = None
    study: frozenset = field(default_factory=frozenset)

    @property
    def own_files(self):
        return frozenset({self.rates, self.workload} - {None})

    @property
    def files(self):
        return self.own_files | (self.baseline or set()) | self.study


class Steps(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.user, self.has = User("hardware", preset="gpt2", k="2048"), Holdings()
        self.baseline = None

    def only_changes(self, before, *names):
        changed = self.user.scenario.differences(before).keys()
        assert changed <= {*names, "tab", "subject", "over_fit"}

    @initialize(
        first=st.permutations(["upload_rates", "upload_timings", "upload_workload"]),
        is_applied=st.sampled_from([True, False]),
    )
    def begin_with_uploads(self, first, is_applied):
        """Or else few runs would get as far as having a fit, a table and a file together."""
        marks = {"upload_rates": ["54321"], "upload_workload": ["76543"]}
        for step in first:
            getattr(self, step)(*marks.get(step, []))
        if is_applied:
            self.apply_the_fit()

    @rule(screen=st.sampled_from(["single", "workload", "compare", "hardware"]))
    def go(self, screen):
        before = self.user.scenario
        self.user.go(screen)
        self.only_changes(before)

    @rule(name=st.sampled_from(sorted(WHAT_IFS)), data=st.data())
    def set(self, name, data):
        before, text = self.user.scenario, data.draw(st.sampled_from(WHAT_IFS[name]))
        after = self.user.go("hardware").set(name, text).scenario
        assert getattr(after, name) == getattr(Scenario(**{name: text}), name)
        self.only_changes(before, name)

    @precondition(lambda self: wording.what_ifs(self.user.scenario))
    @rule()
    def reset(self):
        before = self.user.scenario
        self.user.go("hardware").press("Reset")
        assert "What-ifs" not in basis(self.user.app)
        assert self.user.scenario.rate_table == before.rate_table
        self.only_changes(before, *WHAT_IFS)

    @rule(mark=st.sampled_from(sorted(RATES)))
    def upload_rates(self, mark):
        before = self.user.scenario
        self.user.upload_rates(f"{mark}.csv", RATES[mark].encode())
        assert self.user.scenario.rate_table.name == f"{mark}.csv"
        self.only_changes(before, "rates")
        self.has = replace(self.has, rates=mark)

    @rule(mark=st.sampled_from(sorted(TABLES | CONFIGS)))
    def upload_workload(self, mark):
        name = f"{mark}.json" if mark in CONFIGS else f"{mark}.csv"
        self.user.upload_workload(name, FILES[mark].encode())
        if mark in CONFIGS:
            self.user.app.text_input(key="config_name").set_value(name)
            self.user.set("source", "config")
        self.has = replace(self.has, workload=mark)

    @rule()
    def put_the_workload_aside(self):
        self.user.go("workload").set("source", "preset")
        self.has = replace(self.has, workload=None)

    @rule()
    def upload_timings(self):
        before = self.user.scenario
        self.user.upload_timings()
        self.only_changes(before)

    @precondition(lambda self: not self.has.fit)
    @rule()
    def apply_the_fit(self):
        before = self.user.scenario
        assert self.user.apply_fit().scenario.rate_table.name.startswith("fitted")
        self.only_changes(before, "fit")
        self.has = replace(self.has, fit=True)

    @rule()
    def pin(self):
        self.baseline = self.user.pin().scenario.baseline
        assert self.baseline.result.total_ns == self.user.scenario.result.total_ns
        self.has = replace(self.has, baseline=self.has.own_files)

    @precondition(lambda self: len(self.has.study) < 2)
    @rule()
    def add_the_workload_to_the_study(self):
        for label in (
            "Add this workload",
            *([] if self.user.scenario.study else ["Add the usual"]),
        ):
            self.user.go("workload").app.session_state["study_adder"] = True
            self.user.set("source", self.user.scenario.source).press(label)
        self.has = replace(self.has, study=self.has.study | {self.has.workload} - {None})

    def removable(self):
        return [name for name in DOCUMENTS if in_use(self.user.scenario).own(name)]

    @precondition(removable)
    @rule(data=st.data())
    def remove(self, data):
        before, name = self.user.scenario, data.draw(st.sampled_from(self.removable()))
        self.user.remove(name)
        self.only_changes(before, name, "source")
        gone = {"fit": False, "study": frozenset()}.get(name)
        field = "workload" if name in ("gemms", "config") else name
        self.has = replace(self.has, **{field: gone})

    @rule(
        origin=st.sampled_from([("study", "jobs"), ("workload", "gemms")]),
        by_back=st.booleans(),
    )
    def open_a_cell_or_row_and_return(self, origin, by_back):
        user = self.user.go(*origin)
        before = user.scenario
        address = user.press("Open").address
        assert user.reopened() == (in_use(user.scenario), [])
        user.go("hardware").set("clock_ghz", "3")
        if by_back:
            user.back().back()
        assert user.go(origin[0]).scenario == before
        assert user.press("Open").address == address
        assert user.go(origin[0]).scenario == before

    @invariant()
    def the_address_and_a_file_give_the_same_scenario(self):
        scenario = self.user.scenario
        assert not warnings(self.user.app).count("Not applied")
        assert self.user.reopened() == (in_use(scenario), [])
        assert from_file(to_file_text(scenario).encode()) == (scenario, [])

    @invariant()
    def the_link_holds_just_what_the_user_has(self):
        scenario, written = self.user.scenario, self.user.written_out()
        assert {mark for mark in FILES if mark in written} == self.has.files
        assert bool(scenario.fit) == self.has.fit
        assert not [mark for mark in FILES if mark in repr(scenario.fit)]
        assert scenario.baseline == (None if self.has.baseline is None else self.baseline)

    @invariant()
    def share_and_a_pack_name_every_file_in_the_link(self):
        pack = Pack(self.user.scenario, ("single",), asked_on="single", one_tab=True)
        for listed in (self.user.share(), pack.changed):
            assert all(mark in listed for mark in self.has.files)


TestSteps = pytest.mark.slow(Steps.TestCase)
# Shrinking a failure takes minutes, and twelve steps are few enough to read.
TestSteps.settings = settings(max_examples=10, stateful_step_count=12, phases=[Phase.generate])


def test_leaving_out_your_chip_hides_it():
    chip = gpu.Chip(name="secret-chip", bf16_tflops=500, memory_gbps=2000)
    s = Scenario(custom_chip=chip, node_chip="custom")
    _, action = view_or_notice(SCREENS["serving"], s).actions
    after = s.changed(**action.changes)
    assert (
        put_aside(after) == {"custom_chip": chip}
        and from_link(to_link(after)).scenario.custom_chip is None
    )


def test_a_refusal_names_the_control_and_leaves_the_users_text_alone():
    _, (problem,) = Scenario().with_valid({"tile_m": "sram_mib"})
    assert wording.with_labels(problem).startswith("“Tile M” must be")
    assert wording.with_labels(problem).endswith("got 'sram_mib'")
