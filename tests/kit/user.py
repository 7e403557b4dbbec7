"""A user of the real app under AppTest, who takes the steps that its screens offer."""

import json
from functools import cache
from types import SimpleNamespace
from urllib.parse import parse_qs

import numpy as np
import pandas as pd
from streamlit.components.v2.bidi_component.main import _make_trigger_id

import majestic
from majestic.kit.links.file import to_file_text
from majestic.kit.links.fragment import joined
from majestic.kit.links.link import from_query
from majestic.kit.scenario import SETTINGS
from tests.shell import driver


@cache
def timings():
    """BF16 alone, on a machine with slower links and rates than the vendor's."""
    rng, hardware = np.random.default_rng(0), majestic.Hardware(bandwidth_gbps=140, rate_scale=0.8)
    rows = pd.DataFrame(2 ** rng.integers(6, 11, (12, 3)), columns=["m", "k", "n"])
    rows["time_ns"] = majestic.estimate(**rows, hardware=hardware).total_ns
    return rows.to_csv(index=False).encode()


class User:
    def __init__(self, screen="single", **query):
        self.app, self.screen, self.history = driver.opened(screen, **query), screen, []

    @property
    def session(self):
        return self.app.session_state["session"]

    @property
    def scenario(self):
        return self.session.scenario

    @property
    def address(self):
        return dict(self.app.query_params)

    def reopened(self):
        """What someone else gets from the address."""
        return from_query({key: [text] for key, text in self.address.items()})

    def written_out(self):
        """All that the address lets its reader see."""
        return to_file_text(self.reopened().scenario)

    def share(self):
        """Opens Share, and gives what it lists."""
        self.app.session_state["Share"] = True
        return " ".join(caption.value for caption in driver.ran(self.app).sidebar.caption)

    def load(self, screen, query):
        self.history.append((self.screen, self.address))
        self.screen, self.app.query_params = screen, query
        driver.ran(self.app.switch_page(f"pages/{screen}.py"))
        return self

    def back(self):
        self.load(*self.history.pop()).history.pop()
        return self

    def follow(self, path):
        route, _, rest = path.partition("?")
        query, _, fragment = rest.partition("#")
        whole = joined(parse_qs(query), fragment)
        return self.load(route or "single", {key: texts[0] for key, texts in whole.items()})

    def go(self, screen, tab=None):
        """By the top bar, and then to a tab."""
        if screen != self.screen:
            self.follow(driver.drawn(self.app, f'a[data-screen="{screen}"]')[0]["data-path"])
        if tab and tab != self.scenario.tab:
            self.load(screen, self.address | {"tab": tab})
        return self

    def press(self, label):
        return self._left_if_asked(driver.click(self.app, label))

    def click_cell(self, chart, point):
        event = json.dumps([{"event": "click", "value": point}])
        trigger = _make_trigger_id(self._component(f"chart_{chart}").id, "events")
        return self._left_if_asked(self._send(id=trigger, json_trigger_value=event))

    def set(self, name, text):
        if name in driver.sliders(self.app):
            driver.entered(self.app, name, text)
        else:
            self.app.session_state[f"set_{name}"] = SETTINGS[name].parse(name, text)
            driver.ran(self.app)
        return self

    def upload(self, key, name, content):
        driver.upload(self.app, key, name, content)
        return self

    def upload_rates(self, name, content):
        return self.go("hardware", "fit").upload("rates_file", name, content)

    def upload_timings(self):
        return self.go("hardware", "fit").upload("timings_file", "timings.csv", timings())

    def upload_workload(self, name, content):
        return self.go("workload").upload("workload_file", name, content)

    def apply_fit(self):
        return self.go("hardware", "fit").press("Apply this fit")

    def pin(self):
        return self.go("compare", "baseline").press("Pin")

    def remove(self, setting):
        """By its button under Share."""
        self.share()
        driver.ran(self.app.button(key=f"remove_shared_{setting}").click())
        return self

    def edit_table(self, row, **cells):
        (editor,) = (frame.proto for frame in self.app.dataframe if frame.proto.id)
        edits = {"edited_rows": {row: cells}, "added_rows": [], "deleted_rows": []}
        self._send(id=editor.id, string_value=json.dumps(edits))
        return self

    def _component(self, key):
        protos = (each.proto for each in self.app.get("bidi_component"))
        return next(proto for proto in protos if proto.id.endswith(f"-{key}"))

    def _send(self, **widget):
        """AppTest cannot work every widget, so this adds what the browser would send."""
        states = self.app._tree.get_widget_states()
        states.widgets.add(**widget)
        return driver.ran(SimpleNamespace(run=lambda: self.app._run(states)))

    def _left_if_asked(self, _):
        path = json.loads(self._component("page").bytes).get("destination")
        return self.follow(path) if path else self
