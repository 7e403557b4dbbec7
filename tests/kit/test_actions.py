"""After any sequence of actions, nothing has leaked, nothing is lost, and the link says it all."""

from functools import cache

import numpy as np
import pandas as pd
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import majestic
from majestic import RateTable, gpu
from majestic.features.compare import baseline
from majestic.features.study import actions as study
from majestic.features.study.answer import Question
from majestic.kit.analysis.subject import Subject
from majestic.kit.catalogue import SCREENS, view_or_notice, without_what_ifs
from majestic.kit.content import advice, wording
from majestic.kit.links.documents import Holding, holdings, in_use, put_aside, removal
from majestic.kit.links.file import from_file, to_file_text
from majestic.kit.links.link import from_link, to_link, to_query
from majestic.kit.scenario import Scenario
from majestic.kit.workload_settings import workload_changes
from majestic.server.fit import api
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import SERVER_INPUTS
from majestic.server.setup import Setup
from majestic.server.tiling import TILING
from majestic.study.comparison import AS_SET
from majestic.workload import Gemm, Layers, presets

LAB = RateTable("secret-lab", bf16=((64, 900), (4096, 3000)), fp8=((64, 5000),))
TABLE = Layers([Gemm("secret-row", 64, 999, 500, repeat=3)])
UPLOADS = {
    "secret-lab": {"rates": LAB},
    "secret-row": workload_changes(TABLE),
    "secret-model": workload_changes(presets()["gpt2"].model_copy(update={"name": "secret-model"})),
    "secret-chip": {
        "custom_chip": gpu.Chip(name="secret-chip", bf16_tflops=500, memory_gbps=2000),
        "chips": ("custom", "h100_sxm"),
    },
}
SETTINGS = {
    "m": [1, 2048],
    "split_k": [1, 2],
    "auto_tiling": [False, True],
    "overlap": [False, True],
    "sram_mib": [12, 24],
    "bandwidth_gbps": [256, 100],
    "memory_gbps": [None, 500, "unlimited"],
    "subject": ["gemm", "workload"],
    "source": ["preset"],
    "weights": ["checkpoint", "FP8"],
}


@cache
def lab_fit():
    rng, hardware = np.random.default_rng(0), majestic.Hardware(bandwidth_gbps=140, rate_scale=0.8)
    rows = pd.DataFrame(2 ** rng.integers(6, 11, (30, 3)), columns=["m", "k", "n"])
    timings = rows.assign(time_ns=majestic.estimate(**rows, hardware=hardware).total_ns)
    return api.fit_to(Setup(), timings)


def fitted(s):
    """As applying that one fit to `s` would, without fitting again."""
    return s.changed(fit=lab_fit().record)


def removed(s, name):
    return s.changed(**removal(s, Holding((name,), getattr(s, name))).changes)


def written_out(s):
    """All that a link and a saved file let their reader see."""
    return to_file_text(from_link(to_link(s)).scenario) + to_file_text(in_use(s))


class Actions(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.s, self.removed = Scenario(k=2048, tile_k=512, preset="gpt2"), set()

    def become(self, after, may_change):
        before, self.s = self.s, after
        changed = after.differences(before)
        assert changed.keys() <= {*may_change, "over_fit"}

    @rule(name=st.sampled_from(sorted(SETTINGS)), data=st.data())
    def set(self, name, data):
        after = self.s.changed(**{name: data.draw(st.sampled_from(SETTINGS[name]))})
        self.become(after, [name, *TILING] if name == "auto_tiling" else [name])

    @rule()
    def reset(self):
        after = self.s.changed(**without_what_ifs(self.s))
        self.become(after, [*SERVER_INPUTS, *HARDWARE, "split_k", "rates"])
        assert not wording.what_ifs(after) and after.split_k == 1

    @precondition(lambda self: not self.s.fit)
    @rule()
    def fit(self):
        before = self.s
        self.become(fitted(before), ["fit", "over_fit"])
        if not (before.baseline and before.baseline.fit):
            assert removed(self.s, "fit") == before

    @rule()
    def pin(self):
        self.become(self.s.changed(**baseline.pinned(self.s)), baseline.UNPINNED)

    @rule(name=st.sampled_from(sorted(UPLOADS)))
    def upload(self, name):
        self.become(self.s.changed(**UPLOADS[name]), UPLOADS[name])
        self.removed.discard(name)

    @precondition(lambda self: len(Question.of(self.s).jobs) < 5)
    @rule(subject=st.sampled_from(["gemm", "workload"]))
    def add_to_the_study(self, subject):
        self.become(self.s.changed(**study.add_subject(self.s, subject)), ["study"])

    @precondition(lambda self: holdings(in_use(self.s)))
    @rule(data=st.data())
    def remove(self, data):
        holding = data.draw(st.sampled_from(holdings(in_use(self.s))))
        before, action = self.s, removal(self.s, holding)
        self.become(before.changed(**action.changes), action.changes)
        assert holding.document not in [each.document for each in holdings(self.s)]
        for name in ("baseline", "study", "fit"):
            if getattr(before, name) != getattr(self.s, name) and name not in holding.path[0]:
                assert name in action.label
        if holding.path[-1] in ("rates", "gemms", "config", "custom_chip"):
            self.removed |= {name for name in UPLOADS if name in repr(holding.document)}

    @rule()
    def apply_advice(self):
        for notice in advice.notices(self.s, self.s.subject, advice.remedy):
            for action in notice.actions[:1]:
                self.become(self.s.changed(**action.changes), action.changes)

    @rule(gbps=st.sampled_from([128, 512]))
    def open_a_cell(self, gbps):
        before, asked = study.without_cell(self.s), Question.of(self.s)
        cell = asked.cell(asked.study.jobs[0], AS_SET, {"bandwidth_gbps": gbps})
        self.s = self.s.changed(**study.open_cell(self.s, cell))
        assert Question.of(self.s) == asked == Question.of(from_link(to_link(self.s)).scenario)
        assert study.without_cell(self.s) == before

    @invariant()
    def the_link_gives_the_same_answer(self):
        reopened, problems = from_link(to_link(self.s))
        assert (reopened, problems) == (in_use(self.s), [])
        assert Subject.of(reopened).now.total_ns == Subject.of(self.s).now.total_ns
        assert from_file(to_file_text(self.s).encode()) == (self.s, [])

    @invariant()
    def share_lists_all_that_is_written_and_nothing_removed_is(self):
        text, listed = written_out(self.s), repr([x.document for x in holdings(in_use(self.s))])
        assert [name for name in UPLOADS if name in text] == [n for n in UPLOADS if n in listed]
        assert not [name for name in self.removed if name in text]


TestActions = Actions.TestCase
# Shrinking a failure takes minutes, and fourteen steps are few enough to read.
TestActions.settings = settings(max_examples=20, stateful_step_count=14, phases=[Phase.generate])


def test_reset_returns_to_the_fitted_server():
    lab = fitted(Scenario(m=2048, k=1024))
    tried = lab.changed(bandwidth_gbps=999, clock_ghz=2, split_k=4, overlap=not lab.overlap)
    assert tried.changed(**without_what_ifs(tried)) == lab != Scenario(m=2048, k=1024)


def test_a_rate_table_that_a_fit_replaced_is_listed_and_comes_back():
    lab = fitted(Scenario(rates=LAB))
    assert "Rate table: secret-lab" in map(str, holdings(lab))
    assert removed(from_link(to_link(lab)).scenario, "fit") == Scenario(rates=LAB)


def test_leaving_out_your_chip_hides_it():
    chip = gpu.Chip(name="secret-chip", bf16_tflops=500, memory_gbps=2000)
    s = Scenario(custom_chip=chip, node_chip="custom")
    (action,) = view_or_notice(SCREENS["serving"], s).actions
    after = s.changed(**action.changes)
    assert put_aside(after) == {"custom_chip": chip} and "secret" not in written_out(after)


def long_table(rows, seed):
    sides = np.random.default_rng(seed).integers(1, 10**5, (rows, 4)).tolist()
    return workload_changes(Layers([Gemm(f"l{name}", *mkn) for name, *mkn in sides]))


def test_a_link_holds_the_table_of_its_baseline_once():
    before = Scenario(subject="workload").changed(**long_table(400, 0))
    s = before.changed(**baseline.pinned(before), weights="FP8")
    assert "omitted" not in to_query(s) and from_link(to_link(s)) == (s, [])


def test_a_baseline_that_a_link_cannot_hold_is_missed_and_not_compared():
    before = Scenario(subject="workload").changed(**long_table(500, 0))
    s = before.changed(**baseline.pinned(before)).changed(**long_table(300, 1))
    reopened, (problem,) = from_link(to_link(s))
    assert "baseline_workload" in problem and reopened.baseline is None


def test_a_refusal_names_the_control_and_leaves_the_users_text_alone():
    _, (problem,) = Scenario().with_valid({"tile_m": "sram_mib"})
    assert wording.with_labels(problem).startswith("“Tile M” must be")
    assert wording.with_labels(problem).endswith("got 'sram_mib'")
