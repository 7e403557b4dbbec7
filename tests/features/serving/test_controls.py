from majestic.features.serving.loads import PRESETS
from tests.features.serving.test_command import TURNS
from tests.shell.driver import drawn, entered, headline, opened, ran, upload, warnings


def serving_link(app):
    return drawn(app, 'a[data-screen="serving"]')[0]["href"]


def test_the_load_button_sets_the_load_and_goes_out_when_it_changes():
    app = ran(opened("serving").button_group(key="load").set_value("chat"))
    assert "for chat" in headline(app) and "being tried" not in headline(app)
    assert set(PRESETS["chat"]) <= app.session_state["sidebar"].shaping
    app = entered(app, "prompt_tokens", "2000")
    assert app.button_group(key="load").value is None and "2,000 tokens" in headline(app)


def test_a_file_of_traffic_sets_the_load_and_a_bad_one_changes_nothing():
    def uploaded(app, content):
        app.session_state["fold_Or load your own traffic"] = True
        return upload(ran(app), "traffic_file", "secret.csv", content)

    app = uploaded(opened("serving"), TURNS.encode())
    link = dict(app.query_params)
    assert link["prompt_tokens"] == "4001" and "secret" not in str(link)
    app = uploaded(app, b"prompt_tokens,output_tokens\n5,many\n")
    assert "Row 2" in warnings(app) and app.query_params == link


def test_only_a_newcomer_is_led_to_the_first_question():
    assert "prompt_tokens" not in serving_link(opened("workload", v="2"))
    app = opened("workload")
    app.query_params, app.session_state["session"].query = {}, None
    assert "prompt_tokens=129289" in serving_link(ran(app))

    app = opened("serving")
    app.query_params, app.session_state["session"].query = {}, None
    assert "llama-3.1-70b for agents" in headline(ran(app))
