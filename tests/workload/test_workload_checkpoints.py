"""How a checkpoint says that it is quantised, and the limits on what it may say."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from majestic import InputError, serving
from majestic.workload import estimate, read

FLOAT8, FLOAT4 = ({"num_bits": bits, "type": "float"} for bits in (8, 4))
SIDECAR = {"quantization": {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8"}}
SAVED = json.loads(Path(__file__).with_name("quantised_cases.json").read_text())["cases"]


def quantised(settings, **keys):
    return read(
        json.dumps({"model_type": "llama", **keys, "quantization_config": settings}).encode()
    )


def types(model, **arguments):
    return {g.name: g.type_b for g in model.gemms(**arguments)}


def test_samples_give_their_figures(reference):
    folder = reference / "logs_and_checkpoints"
    rows = csv.DictReader((folder / "expected.csv").read_text("utf-8").splitlines())
    expected = {row["file"]: float(row["expected"]) for row in rows}
    assert read(folder / "gemma4.json").matmul_params == expected["gemma4.json"]
    for name in ("quantised.json", "sidecar/config.json", "no_targets.json"):
        assert read(folder / name).stored_bytes() / 2**30 == pytest.approx(expected[name], abs=0.1)


@pytest.mark.parametrize(("bits", "size"), [(4, 32), (4.0, 32.0), ("4", "32")])
def test_each_group_of_integers_has_a_scale_and_a_zero(bits, size):
    model = quantised({"quant_method": "awq", "bits": bits, "group_size": size})
    table = 32_000 * 4096
    assert model.stored_bytes() == (model.matmul_params - table) * (4 + 20 / 32) / 8 + 4 * table


@pytest.mark.parametrize(
    "case", SAVED, ids=lambda case: case["config"]["quantization_config"]["quant_method"]
)
def test_stored_bytes_are_what_the_formats_own_tools_saved(case):
    model = read(json.dumps(case["config"]).encode())
    # A scale for each column is not counted, and is 1% of so small a model.
    by_column = case["config"]["quantization_config"].get("load_in_8bit")
    assert model.stored_bytes() == pytest.approx(case["bytes"], rel=0.01 if by_column else 1e-4)
    assert (model.kv_type(), model.notes) == (case["kv"], ())


def quark(weight, **keys):
    return {"quant_method": "quark", "global_quant_config": {"weight": weight}, **keys}


def test_quark_stores_its_last_stage_and_matches_names_as_fnmatch_does():
    stages = [{"dtype": "fp8_e4m3"}, {"dtype": "int4"}]
    model = quantised(quark(stages, exclude=["lm_head", "model.layers.[!0-2].mlp.*"]))
    layers = {entry.matrix: (entry.type, entry.layers) for entry in model.checkpoint}
    assert (layers["qkv"], layers["mlp down"]) == (("INT4", 32), ("INT4", 25))
    assert "lm head" not in layers


def test_bitsandbytes_quantised_experts_before_transformers_5():
    settings = {"load_in_4bit": True}
    old = quantised(settings, model_type="mixtral", transformers_version="4.44.2")
    new = quantised(settings, model_type="mixtral", transformers_version="5.0.0")
    assert (types(old)["expert down"], types(new)["expert down"]) == ("INT4", "BF16")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (quark({"dtype": "fp6_e3m2"}), "no type here has 6 bits"),
        (quark({"dtype": "bfp16"}), "dtype 'bfp16' is not known"),
        ({"quant_method": "quark"}, "not laid out"),
        ({"quant_method": "auto-round", "bits": 2}, "no type here has 2 bits"),
        ({"quant_method": "bitsandbytes"}, "neither load_in_4bit nor load_in_8bit"),
    ],
)
def test_numbers_that_no_type_has_are_warned_of(settings, cause):
    model = quantised(settings)
    assert not model.checkpoint
    assert model.notes[0].startswith("Warning") and cause in model.notes[0]


@pytest.mark.parametrize(
    "settings",
    [
        {"quant_method": "fp8", "weight_block_size": [64, 128]},
        {"config_groups": {"g": {"weights": {**FLOAT8, "block_structure": [64, 128]}}}},
        {"config_groups": {"g": {"weights": {**FLOAT8, "block_structure": "64x128"}}}},
        {"quant_algo": "FP8_PB_WO"},
        {"quant_method": "auto-round", "bits": 8, "data_type": "fp", "group_size": [64, 128]},
        quark({"dtype": "fp8_e4m3", "block_size": [64, 128]}),
    ],
)
def test_each_format_tells_its_blocks(settings):
    model = quantised(settings)
    assert (model.block_size(), model.block_size("BF16")) == (128, None)


def test_a_group_without_targets_covers_every_linear_layer():
    found = types(quantised({"config_groups": {"g": {"weights": FLOAT8}}}))
    assert (found["qkv"], found["mlp down"], found["lm head"]) == ("FP8", "FP8", "BF16")


@pytest.mark.parametrize(
    "settings",
    [
        {"quant_method": "compressed-tensors", "kv_cache_scheme": FLOAT8},
        {"quant_algo": "FP8", "kv_cache_scheme": "FP8"},
        {"quant_algo": None, "kv_cache_quant_algo": "FP8"},
    ],
)
def test_the_checkpoint_types_the_cache_unless_it_is_chosen(settings):
    model = quantised(settings)
    assert types(model)["attention scores"] == "FP8"
    assert types(model, kv="BF16")["attention scores"] == "BF16"
    held = [
        serving.estimate(model, serving.Server(), prompt_tokens=90, output_tokens=10, **kv)
        for kv in ({}, {"kv": "BF16"})
    ]
    users = held[0].concurrency
    assert held[1].resident_bytes - held[0].resident_bytes == users * model.kv_elements(1, 100)
    assert set(estimate(model)["type_b"]) >= {"FP8"}


def test_named_modules_outrank_linear_and_may_be_the_lm_head():
    groups = {
        "rest": {"weights": FLOAT8, "targets": ["Linear"]},
        "named": {"weights": FLOAT4, "targets": ["lm_head", "re:.*down_proj"]},
    }
    found = types(quantised({"config_groups": groups, "ignore": ["*.self_attn.*"]}))
    names = ("qkv", "mlp gate+up", "mlp down", "lm head")
    assert [found[name] for name in names] == ["BF16", "FP8", "NVFP4", "NVFP4"]


def test_unlike_layers_keep_their_own_types():
    ignore = [f"model.layers.{layer}.self_attn*" for layer in range(5, 30, 6)] + ["*.mlp*"]
    experts = {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 8}
    settings = {"quant_algo": "FP8", "ignore": ignore}
    found = types(quantised(settings, model_type="gemma4", enable_moe_block=True, **experts))
    names = ("qkv (window)", "qkv (full)", "mlp down", "expert down")
    assert [found[name] for name in names] == ["FP8", "BF16", "BF16", "FP8"]


def test_deepseek_v4_has_narrower_experts_than_its_other_weights():
    found = types(quantised({"quant_method": "fp8"}, model_type="deepseek_v4", expert_dtype="fp4"))
    names = ("expert down", "shared expert down", "q up")
    assert [found[name] for name in names] == ["MXFP4", "FP8", "FP8"]


@pytest.mark.parametrize("prefix", ["", "lab--model_"])
def test_the_file_beside_a_config_gives_its_types(tmp_path, prefix):
    config, beside = (tmp_path / f"{prefix}{name}config.json" for name in ("", "hf_quant_"))
    config.write_text('{"model_type": "llama"}')
    beside.write_text(json.dumps(SIDECAR))
    assert (types(read(config))["qkv"], read(config).kv_type()) == ("NVFP4", "FP8")
    with pytest.raises(InputError, match=r"Give the config\.json beside it"):
        read(beside)
    config.write_text('{"model_type": "llama", "quantization_config": {"quant_method": "fp8"}}')
    assert (types(read(config))["qkv"], read(config).kv_type()) == ("FP8", "FP8")
    beside.write_text("{")
    with pytest.raises(InputError, match=r"hf_quant_config\.json is not valid JSON"):
        read(config)


def test_types_that_cannot_be_told_are_warned_of():
    (note,) = read(b'{"model_type": "llama", "_name_or_path": "lab/Big-NVFP4"}').notes
    assert note.startswith("Warning: the name says NVFP4")
    (note,) = quantised({"quant_method": "aqlm"}).notes
    assert note.startswith("Warning: quantization_config is not used, as quant_method 'aqlm'")


def listing(patterns):
    return {"quant_algo": "FP8", "ignore": patterns}


UNDER_CAPS = """
import resource, sys
from majestic import InputError, workload
with open("/proc/self/statm") as statm:
    cap_bytes = int(statm.read().split()[0]) * resource.getpagesize() + 2**28
resource.setrlimit(resource.RLIMIT_AS, (cap_bytes, cap_bytes))
for path in sys.argv[1:]:
    used_s = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
    resource.setrlimit(resource.RLIMIT_CPU, (used_s + 5, resource.RLIM_INFINITY))
    try:
        print(len(workload.read(path).checkpoint), "kinds of matrix")
    except InputError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="The caps are Linux's")
def test_large_settings_are_read_or_refused_under_caps_on_time_and_memory(tmp_path):
    def groups(count):
        each = ({"weights": FLOAT8, "targets": [f"re:.*s.{i}.mlp"]} for i in range(count))
        return {"config_groups": dict(enumerate(each))}

    cases = [
        (groups(1000), "config_groups has 1,000 groups; the limit is 500"),
        (groups(500), "2 kinds of matrix"),
        (listing([f"*{i}*x" for i in range(3000)]), "3,000 patterns; the limit is 2,000"),
        (listing([f"model.layers.{i}.mlp*" for i in range(2000)]), "2 kinds of matrix"),
        (listing(["x"] * 200_001), "names of modules; the limit is 200,000"),
        (listing(["*" * 100_001]), "characters of patterns; the limit is 100,000"),
        (listing([f"re:.*[a-m0-4].{{{i % 25}}}x{i}" for i in range(300)]), "limit of 1 s to match"),
    ]
    paths = [tmp_path / f"{position}.json" for position in range(len(cases))]
    for path, (settings, _) in zip(paths, cases, strict=True):
        config = {"model_type": "llama", "num_hidden_layers": 1000, "quantization_config": settings}
        path.write_text(json.dumps(config))
    command = [sys.executable, "-c", UNDER_CAPS, *paths]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for line, (_, expected) in zip(lines, cases, strict=True):
        assert expected in line


@pytest.mark.parametrize("weights", ["checkpoint", "FP8"])
def test_a_head_that_the_checkpoint_quantises_is_held_as_it_is_timed(weights):
    model = quantised(
        {"config_groups": {"g": {"weights": FLOAT8, "targets": ["Linear", "lm_head"]}}}
    )
    assert types(model, weights=weights)["lm head"] == "FP8"
    assert model.stored_bytes(weights) == model.matmul_params + 2 * 32_000 * 4096


def targeting(*targets, **keys):
    return {"config_groups": {"g": {"weights": FLOAT8, "targets": targets}}, **keys}


@pytest.mark.parametrize(
    ("kind", "settings", "named"),
    [
        (
            "opt",
            {"quant_method": "gptq", "modules_in_block_to_quantize": [["q_proj", "fc1"]]},
            "fc1",
        ),
        ("gpt_neox", targeting("Linear", ignore=["re:.*dense_4h_to_h"]), "dense_4h_to_h"),
        ("llama", targeting("LlamaMLP", "q_proj"), "LlamaMLP"),
        ("llama", targeting("Linear", ignore=["LlamaAttention"]), "LlamaAttention"),
        ("llama", targeting("re:.*feed_forward"), "feed_forward"),
        ("llama", {"quant_method": "hqq", "kv_cache_scheme": FLOAT8}, "hqq"),
    ],
)
def test_modules_and_methods_that_are_not_known_are_warned_of(kind, settings, named):
    (note,) = quantised(settings, model_type=kind).notes
    assert note.startswith("Warning") and named in note


def test_a_head_that_is_left_out_needs_no_warning():
    model = quantised(targeting("Linear", ignore=["embed_out"]), model_type="gpt_neox")
    assert types(model)["mlp up"] == "FP8" and not model.notes


@pytest.mark.parametrize("keys", [{"quantization": {"bits": 4}}, {"dtype": "float8_e4m3fn"}])
def test_a_type_that_is_given_under_another_key_is_warned_of(keys):
    (note,) = quantised(None, **keys).notes
    assert note.startswith("Warning") and next(iter(keys)) in note


@pytest.mark.parametrize("prefix", ["+:", ""])
def test_gptq_may_give_some_modules_other_bits(prefix):
    dynamic = {rf"{prefix}.*\.mlp\..*": {"bits": 8}, "-:.*o_proj": {}}
    found = types(quantised({"quant_method": "gptq", "bits": 4, "dynamic": dynamic}))
    names = ("qkv", "attention out", "mlp gate+up", "mlp down")
    assert [found[name] for name in names] == ["INT4", "BF16", "INT8", "INT8"]
