"""The app under AppTest, for the tests of every screen."""

import json
import time
from concurrent.futures import wait
from types import SimpleNamespace
from unittest.mock import patch

from bs4 import BeautifulSoup
from streamlit.components.v2.bidi_component.main import _make_trigger_id
from streamlit.testing.v1 import AppTest

from majestic.kit.links.fragment import PACKED, joined
from tests.conftest import ROOT


def opened(name="single", **query):
    app = AppTest.from_file(ROOT / "streamlit_app.py", default_timeout=60)
    if name != "single":
        app.switch_page(f"pages/{name}.py")
    app.query_params = query or {"v": "3"}
    # Each AppTest searches every installed package for components, which takes longer than a run.
    with patch("importlib.metadata.distributions", list):
        return ran(app)


def ran(widget):
    """Runs again once any slow work is over, as the browser would have it."""
    app = widget.run()
    assert not app.exception
    # AppTest has no #, so what belongs after it joins the query, as in an older link.
    if mark := app.query_params.get(PACKED):
        visible = {key: [text] for key, text in app.query_params.items()}
        whole = joined(visible, app.session_state["fragments"][mark])
        app.query_params = {key: texts[0] for key, texts in whole.items()}
    unseen = [job.outcome for job in app.session_state["jobs"].values() if not job.taken]
    if unseen:
        assert not wait(unseen, 120).not_done
        return ran(app)
    return app


def headline(app):
    return app.subheader[0].value


def click(app, label):
    """One of Streamlit's buttons, or one in a part's HTML."""
    for button in app.button:
        if button.label.startswith(label):
            return ran(button.click())
    button = next(each for each in drawn(app, "[data-part] button") if each.text.startswith(label))
    event = {"event": "press", "value": button["value"]}
    # AppTest cannot trigger a component's event, so this adds what the browser would send.
    (page,) = (x.proto for x in app.get("bidi_component") if x.proto.id.endswith("-page"))
    states = app._tree.get_widget_states()
    states.widgets.add(
        id=_make_trigger_id(page.id, "events"), json_trigger_value=json.dumps([event])
    )
    return ran(SimpleNamespace(run=lambda: app._run(states)))


def drawn(app, selector):
    """The elements of the page's own HTML that a CSS selector picks."""
    markup = "".join(each.proto.body for each in app.get("html"))
    return BeautifulSoup(markup, "html.parser").select(selector)


def notices(app, level):
    """Streamlit's alerts of this level, and the screen's own."""
    return [x.value for x in getattr(app, level)] + [x.text for x in drawn(app, f".mj-{level}")]


def basis(app):
    return drawn(app, ".mj-basis")[0].text


def entered(app, name, text):
    return entered_together(app, {name: text})


def entered_together(app, texts):
    """Into sliders' boxes, which AppTest does not know: this sets what the browser would send."""
    assert texts.keys() <= sliders(app).keys()
    moves = {name: {"value": text, "at": time.time()} for name, text in texts.items()}
    report = {"session": app.session_state["session"].id, "moves": moves}
    app.session_state["page"] = {"report": report}
    return ran(app)


def sliders(block):
    """By setting."""
    found = [each.proto for each in block.get("bidi_component") if "-sliders_" in each.proto.id]
    return {one["name"]: one for each in found for one in json.loads(each.bytes)["sliders"]}


def upload(app, key, name, content):
    uploader = next(each for each in app.file_uploader if each.key.startswith(key))
    return ran(uploader.set_value((name, content, "text/plain")))


def warnings(app):
    return " ".join(notices(app, "warning"))
