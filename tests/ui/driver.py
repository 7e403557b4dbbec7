"""The app under AppTest, for the tests of every screen."""

from concurrent.futures import wait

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


def upload(app, key, name, content):
    uploader = next(each for each in app.file_uploader if each.key.startswith(key))
    return ran(uploader.set_value((name, content, "text/plain")))


def warnings(app):
    return " ".join(warning.value for warning in app.warning)
