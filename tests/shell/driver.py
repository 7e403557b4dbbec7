"""The app under AppTest, for the tests of every screen."""

import json
import time
from concurrent.futures import wait
from unittest.mock import patch

from streamlit.testing.v1 import AppTest

from majestic.kit.links.fragment import PACKED, joined
from tests.conftest import ROOT


def opened(name="single", **query):
    app = AppTest.from_file(ROOT / "streamlit_app.py", default_timeout=60)
    if name != "single":
        app.switch_page(f"pages/{name}.py")
    app.query_params = query or {"v": "2"}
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
    return ran(next(button for button in app.button if button.label.startswith(label)).click())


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
    return {one["name"]: one for each in found for one in json.loads(each.json)["sliders"]}


def upload(app, key, name, content):
    uploader = next(each for each in app.file_uploader if each.key.startswith(key))
    return ran(uploader.set_value((name, content, "text/plain")))


def warnings(app):
    return " ".join(warning.value for warning in app.warning)
