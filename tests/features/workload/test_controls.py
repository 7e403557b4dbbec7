"""Files on /workload: labels say what was timed, and a link holds only what is in use."""

import gzip
import json

import pytest

from majestic import InputError, workload
from majestic.kit.catalogue import SCREENS, blocks_of
from majestic.kit.links.link import from_query, to_query
from majestic.kit.scenario import Scenario
from majestic.kit.view import Notice
from majestic.kit.workload_settings import workload_changes
from majestic.workload.timing import resolve
from tests.conftest import ROOT
from tests.shell.driver import click, headline, opened, ran, upload, warnings
from tests.workload.test_workload_unknown_types import DENSE

FILES = ROOT / "tests" / "workload" / "files"
DECODE = {"preset": "llama-3.1-70b", "phase": "decode", "batch": "32", "tokens": "4096"}


def scenario_of(query):
    scenario, problems = from_query({key: [text] for key, text in query.items()})
    assert not problems
    return scenario


def metrics(query):
    return {m.label: m.value for m in SCREENS["workload"].view(scenario_of(query)).metrics}


def uploaded(name, content):
    return upload(opened("workload"), "workload_file", name, content)


@pytest.mark.parametrize("types", [{}, {"weights": "FP8"}, {"kv": "FP8", "activations": "FP8"}])
def test_a_model_turned_into_a_table_follows_the_types_and_keeps_its_cache_apart(types):
    table = click(opened("workload", tab="gemms", **DECODE), "Use this table").query_params
    of_table, of_model = metrics(table | types), metrics(DECODE | types)
    assert table["source"] == "table"
    assert all(of_table[name] == of_model[name] for name in ("GEMM time", "Weights", "KV cache"))


def test_a_file_that_is_removed_or_put_aside_is_in_no_link():
    app = uploaded("secret.csv", b"name,m,k,n\nsecret,8,8,8")
    assert "gemms" in app.query_params
    assert click(app, "Remove").query_params == {"v": "3"}
    aside = scenario_of(uploaded("secret.csv", b"m,k,n\n8,8,8").query_params).changed(
        source="preset"
    )
    assert to_query(aside) == {"v": "3"}


def test_an_edited_table_keeps_its_name_and_stays_a_lower_bound():
    layers = workload.Layers([workload.Gemm("a", 8, 8, 8)], origin="trace", uncounted=["a scan"])
    query = to_query(Scenario(**workload_changes(layers, "run.json"), tab="gemms"))
    edited = scenario_of(click(opened("workload", **query), "Use this table").query_params)
    assert (edited.gemms.name, edited.workload.uncounted) == ("run.json", ("a scan",))


def test_a_note_is_not_copied_on_each_trip_through_a_link():
    first = scenario_of(uploaded("a.csv", b"name,m,k,n\na,8,8,8\nTotal,9,9,9").query_params)
    again = scenario_of(to_query(scenario_of(to_query(first))))
    assert len(first.workload.notes) == 1 and again == first


def test_an_uploaded_config_is_timed_as_stored_and_can_be_named():
    config = {"model_type": "llama", "quantization_config": {"quant_method": "fp8"}}
    app = uploaded("config.json", json.dumps(config).encode())
    assert "BF16×FP8" in headline(app)
    assert headline(ran(app.text_input(key="config_name").set_value("ours"))).startswith("ours ")
    preset = scenario_of(app.query_params).changed(source="preset")
    assert (preset.weights, preset.kv) == ("checkpoint", "checkpoint")


CONFIG = ("config.json", b'{"model_type": "llama"}', "text/plain")
TYPES = b'{"quantization": {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8"}}'
SIDECAR = ("hf_quant_config.json", TYPES, "text/plain")


def uploaded_together(*files):
    return ran(opened("workload").file_uploader(key="workload_file").set_value(list(files)))


def test_a_checkpoints_types_come_with_its_config_or_after_it():
    after = upload(uploaded(*CONFIG[:2]), "workload_file", *SIDECAR[:2])
    assert "BF16×NVFP4, FP8 cache" in headline(after)
    assert headline(uploaded_together(SIDECAR, CONFIG)) == headline(after)
    assert "Upload it with its config.json" in warnings(uploaded(*SIDECAR[:2]))
    assert "one file at a time" in warnings(uploaded_together(CONFIG, ("a.csv", b"m", "text/csv")))


def test_a_refused_upload_leaves_a_graph_and_its_size_boxes():
    graph = gzip.compress((FILES / "onnx" / "encoder.onnx").read_bytes())
    app = uploaded("encoder.onnx.gz", graph)

    def shown():
        return headline(app), {
            box.label: box.value for box in app.text_input if box.key.startswith("size_")
        }

    before = shown()
    assert before[0].startswith("encoder.onnx.gz, ") and "batch" in before[1]
    for name, content in ("c.json", b'{"model_type": "rwkv"}'), ("b.onnx", b"\x08\x07\x12\x7f"):
        assert name in warnings(upload(app, "workload_file", name, content))
        assert shown() == before


def test_a_convolution_is_refused_in_the_words_of_its_controls():
    with pytest.raises(InputError, match=r"^Filter width must be at most the padded width"):
        metrics({"source": "conv", "conv_width": "1", "conv_filter_width": "9"})


def test_an_onnx_files_sizes_can_be_typed_and_only_its_gemms_are_shared():
    path = FILES / "onnx" / "encoder.onnx"
    app = uploaded("encoder.onnx", path.read_bytes())
    ran(next(box for box in app.text_input if box.label == "batch").set_value("3"))
    assert scenario_of(app.query_params).workload.gemms == workload.read(path, batch=3).gemms


def test_a_column_that_may_change_the_total_gets_a_warning_beside_it():
    assert "heads" in warnings(uploaded("a.csv", b"m,k,n,heads\n8,8,8,12\n9,9,9,16"))


def test_measured_times_reach_a_link_and_stand_beside_ours():
    shown = metrics(uploaded("a.csv", b"m,k,n,measured_us\n256,256,256,12.5").query_params)
    assert shown["Measured, from your table"] == "12.5 µs"


@pytest.mark.parametrize("name", ["attention_training", "grouped_along_k"])
def test_a_trace_with_no_weights_has_every_tab(name):
    s = Scenario().changed(**workload_changes(resolve(FILES / "traces" / f"{name}.json.gz")))
    view = SCREENS["workload"].view(s)
    for panel in view.panels:
        assert not isinstance(blocks_of(SCREENS["workload"], s, panel)[-1], Notice)


NOVEL = json.dumps({**DENSE, "conv_layers": 2}).encode()


def test_a_config_of_an_unknown_type_waits_for_a_button_and_then_says_what_it_was_read_as():
    app = uploaded("config.json", NOVEL)
    assert "config" not in app.query_params
    assert "ignores its 'conv_layers'" in warnings(app).replace("\\", "")
    app = click(app, "Read it as llama")
    assert scenario_of(app.query_params).config == workload.read(NOVEL, read_as="llama")
    assert "is read as llama" in warnings(opened("serving", **app.query_params))
    assert not [button for button in app.button if button.label.startswith("Read it as")]


def test_types_may_follow_a_config_that_is_waiting():
    sidecar = b'{"quantization": {"quant_algo": "FP8"}}'
    app = upload(uploaded("config.json", NOVEL), "workload_file", "hf_quant_config.json", sidecar)
    assert "BF16×FP8" in headline(click(app, "Read it as llama"))
