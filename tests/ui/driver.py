"""The app under AppTest, for the tests of every screen."""

import json
import time
from concurrent.futures import wait
from types import SimpleNamespace

from streamlit.testing.v1 import AppTest

from tests.conftest import ROOT


def opened(name="single", **query):
    app = AppTest.from_file(ROOT / "streamlit_app.py", default_timeout=60)
    if name != "single":
        app.switch_page(f"pages/{name}.py")
    app.query_params = query or {"v": "1"}
    return ran(app)


def ran(widget):
    """Runs again once any slow work is over, as the browser would have it."""
    app = widget.run()
    assert not app.exception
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
    """Into a slider's box, which AppTest does not know: this sets what the browser would send."""
    session = app.session_state["session"]
    key = next(c.key for c in sliders(app) if name in c.names)
    app.session_state[key] = {name: {"value": text, "at": time.time(), "session": session.id}}
    return ran(app)


def sliders(app):
    found = [each.proto for each in app.get("bidi_component") if "-sliders_" in each.proto.id]
    return [
        SimpleNamespace(
            key=each.id.rpartition("-")[2],
            names=[slider["name"] for slider in json.loads(each.json)["sliders"]],
        )
        for each in found
    ]


def upload(app, key, name, content):
    uploader = next(each for each in app.file_uploader if each.key.startswith(key))
    return ran(uploader.set_value((name, content, "text/plain")))


def warnings(app):
    return " ".join(warning.value for warning in app.warning)
