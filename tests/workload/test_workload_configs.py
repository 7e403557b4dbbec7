import csv
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from majestic import InputError
from majestic.core.provenance import STATUS_MEANINGS, load_data
from majestic.workload import Model, presets, read

CASES = json.loads(Path(__file__).with_name("transformers_cases.json").read_text())["cases"]


def config(**keys):
    return read(json.dumps(keys).encode())


def figures(model, batch, tokens):
    return {
        "matmul_params": model.matmul_params,
        "kv_elements_per_token": model.kv_elements_per_token,
        "window_layers": model.window_layers,
        "flops": 2 * sum(g.macs for g in model.gemms(batch=batch, tokens=tokens, logits="all")),
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["config"]["model_type"])
def test_agrees_with_transformers(case):
    expected = {key: value for key, value in case.items() if key not in ("config", "tokens")}
    found = figures(config(**case["config"]), batch=2, tokens=case.get("tokens", 5))
    assert {key: found[key] for key in expected} == expected


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(("subfolder", "files"), [("", 25), ("recent", 29)])
def test_real_configs(reference, subfolder, files):
    folder = reference / "hf_configs" / subfolder
    rows = table(folder / "expected.csv")
    assert len(rows) == files
    for row in rows:
        path = folder / f"{row['name']}.json"
        if row["model_type"] == "t5":
            assert read(path).stored_bytes() / 2 == pytest.approx(
                int(row["total_params"]), rel=1e-3
            )
        elif row["status"] == "ok":
            model = read(path)
            names = ("matmul_params", "kv_elements_per_token", "sliding_layers", "prefill128_flops")
            assert list(figures(model, 1, 128).values()) == [int(row[c]) for c in names], path.name
            assert model.active_params == int(row["linear_macs_per_token"])
            assert model.window == (int(row["sliding_window"] or 0) or None)
            remarks = " ".join(model.remarks())
            assert ("vision" in remarks) == ("text model only" in row["note"])
            assert ("scan" in remarks) == ("HYBRID" in row["note"])


def test_real_states(reference):
    folder = reference / "hf_configs" / "recent"
    for row in table(folder / "breakdown.csv"):
        each = 4 * int(row["recurrent_state_elements"]) + 2 * int(row["conv_state_elements"])
        assert read(folder / f"{row['name']}.json").state_bytes(3) == 3 * each


def test_real_checkpoints(reference):
    folder = reference / "hf_configs" / "recent"
    for row in table(folder / "checkpoints.csv"):
        column = "matmul_bytes" if "FP4" in row["type"] else "matmul_bytes_without_scales"
        found = read(folder / f"{row['name']}.json").weight_bytes("checkpoint")
        assert found == pytest.approx(int(row[column]), rel=1e-5), row["name"]


def test_presets_equal_their_configs(reference):
    for key, model in presets().items():
        assert model == read(min(reference.rglob(f"{key}.json")))


def test_presets_have_provenance_and_known_sizes():
    for entry in load_data("models").values():
        assert entry["status"] in STATUS_MEANINGS
        assert entry["source"]
    assert presets()["llama-3.1-70b"].matmul_params == 69_501_714_432
    assert presets()["deepseek-v3"].active_params == 36_624_596_992


def test_legacy_falcon_keys():
    sizes = {"hidden_size": 64, "n_head": 8, "n_layer": 3}
    assert config(model_type="RefinedWebModel", **sizes).kv_elements_per_token == 3 * 2 * 1 * 8
    grouped = config(model_type="RefinedWeb", n_head_kv=2, **sizes)
    assert grouped.kv_elements_per_token == 3 * 2 * 2 * 8


def test_name_comes_from_the_file_then_its_origin_then_its_type(tmp_path):
    for name in ("mine.json", "config.json"):
        (tmp_path / name).write_text('{"model_type": "opt", "_name_or_path": "lab/small"}')
    assert read(tmp_path / "mine.json").name == "mine"
    assert read(tmp_path / "config.json").name == "small"
    assert config(model_type="opt").name == "opt"


def test_numbers_as_editors_save_them():
    text = '\ufeff\r\n {"model_type": "llama", "hidden_size": "4,096", "vocab_size": 32000.0}\r\n'
    assert read(text.encode()) == read(text.encode("utf-16-le")) == config(model_type="llama")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model_type": "jamba", "hidden_size": 64}, "'jamba' is not supported"),
        ({"model_type": None}, "no model_type"),
        ({"hidden_size": None}, "hidden_size is missing or null"),
        ({"hidden_size": True}, "hidden_size must be a whole number"),
        ({"num_key_value_heads": 5}, "num_key_value_heads must be a divisor of the 32"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers must be at most 100,000"),
        ({"per_layer_config": {"0": {"head_dim": 8}}}, "per_layer_config"),
        ({"model_type": "gpt2", "n_embd": 100}, "n_embd must be a multiple of the 12"),
        ({"model_type": "bert", "add_cross_attention": True}, "add_cross_attention"),
        ({"model_type": "mixtral", "num_local_experts": 1}, "at most the 1 experts; got 2"),
        ({"model_type": "deepseek_v2"}, "num_experts_per_tok is missing"),
        ({"model_type": "gemma2", "layer_types": ["full_attention"]}, "each of 26 layers"),
        ({"model_type": "gemma2", "layer_types": ["mamba"] * 26}, "got 'mamba'"),
        ({"model_type": "gemma3", "text_config": {"model_type": "t5"}}, "of a language model"),
        ({"model_type": "gemma4", "num_kv_shared_layers": 28}, "num_kv_shared_layers must be few"),
        ({"model_type": "gemma4", "num_hidden_layers": 1001}, "at most 1,000"),
        ({"model_type": "vit", "patch_size": 500}, "The number of patches"),
        ({"model_type": "whisper", "encoder_attention_heads": 3}, "the decoder's 6"),
        ({"model_type": "nemotron-nas"}, "block_configs must be a list"),
    ],
)
def test_refusals_name_the_key(keys, message):
    with pytest.raises(InputError, match=message):
        config(**{"model_type": "llama", **keys})


def test_broken_json_is_not_taken_for_a_table():
    with pytest.raises(InputError, match=r"not valid JSON.*line 1"):
        read(b'// mine\n{"model_type": "llama"}')


ODD_VALUES = [None, 0, -1, 1, 1.5, 10**9, 10**400, "x", "", True, [], [1, [2]], [{}], {"a": 1}]


@pytest.mark.parametrize("value", ODD_VALUES, ids=lambda value: str(value)[:10])
def test_any_odd_value_gives_a_model_or_a_message(value):
    for case in [*CASES[:-26:3], *CASES[-15:]]:
        for key in case["config"]:
            try:
                assert config(**{**case["config"], key: value}).matmul_params > 0
            except InputError as error:
                assert len(str(error)) < 500
                assert "input should" not in str(error), "It names a field that no config has"


@given(st.sampled_from(CASES))
def test_models_survive_a_link(case):
    model = config(**case["config"])
    packed = json.dumps(model.model_dump(mode="json", exclude_defaults=True))
    restored = Model.model_validate(json.loads(packed))
    assert (restored, hash(restored)) == (model, hash(model))
    assert len(packed) < (2500 if model.projections else 450)


@pytest.mark.parametrize(
    ("path", "logged", "weights", "within_gib"),
    [
        ("hf_configs/llama-3.1-8b", "meta-llama/Llama-3.1-8B-Instruct", "checkpoint", 0.05),
        ("hf_configs/llama-3.1-8b", "meta-llama/Llama-3.1-8B-Instruct", "FP8", 0.05),
        ("hf_configs/gemma-2-9b", "google/gemma-2-9b-it", "checkpoint", 0.05),
        ("hf_configs/qwen3-30b-a3b", "Qwen/Qwen3-30B-A3B", "checkpoint", 0.05),
        ("hf_configs/recent/granite-3.3-8b", "granite-3.3-8b-instruct", "checkpoint", 0.05),
        ("logs_and_checkpoints/quantised", "8B-Instruct-quantized.w4a16", "checkpoint", 0.1),
        # vLLM's figure includes its table of rotary positions, which is large for these.
        ("hf_configs/gemma-3-27b", "google/gemma-3-27b-it", "checkpoint", 0.4),
        ("hf_configs/gemma-3-4b", "google/gemma-3-4b-it", "checkpoint", 0.6),
    ],
)
def test_stored_bytes_are_what_vllm_loaded(reference, path, logged, weights, within_gib):
    row = next(
        row
        for row in table(reference / "serving" / "vllm_memory.csv")
        if row["model"].endswith(logged)
        and (row["gpus"], row["weights"]) == ("1", weights.replace("checkpoint", "as stored"))
    )
    found_gib = read(reference / f"{path}.json").stored_bytes(weights) / 2**30
    assert found_gib == pytest.approx(float(row["weight_gib_per_gpu"]), abs=within_gib)


def test_stored_bytes_hold_the_scales_of_real_checkpoints(reference):
    folder = reference / "hf_configs" / "recent"
    for row in table(folder / "checkpoints.csv"):
        model = read(folder / f"{row['name']}.json")
        others = model.untimed_params + model.vocab * model.hidden * (not model.tied_embeddings)
        # GPTQ's files also hold an index of groups, 0.4% of them, which is not counted.
        rel = 5e-3 if "GPTQ" in row["type"] else 3e-4
        assert model.stored_bytes() - 2 * others == pytest.approx(int(row["matmul_bytes"]), rel=rel)


def test_stored_bytes_agree_with_published_counts_of_parameters():
    for key, params in {"gpt2": 124.4e6, "gemma-3-27b": 27.43e9, "llama-3.1-8b": 8.03e9}.items():
        assert presets()[key].stored_bytes() == pytest.approx(2 * params, rel=0.008)


def test_a_decoder_keeps_its_mask_and_its_embeddings_as_a_classifier():
    def unmasked(model):
        return min(g.unmasked_share for g in model.gemms(tokens=9))

    scorer = config(model_type="qwen3", architectures=["Qwen3ForSequenceClassification"])
    embedder = config(model_type="qwen3", architectures=["Qwen3Model"])
    assert unmasked(scorer) == unmasked(embedder) == pytest.approx(5 / 9)
    assert unmasked(config(model_type="bert", architectures=["BertModel"])) == 1
    assert scorer.stored_bytes() - embedder.stored_bytes() == 2 * 2 * 4096


@pytest.mark.parametrize("name", ["mimo_v2_small.json", "nas_linear_attention.json"])
def test_samples_of_new_models(reference, name):
    folder = reference / "engines_and_models"
    cases = json.loads((folder / "expected.json").read_text())["cases"]
    (right,) = (case["right"] for case in cases if case["file"] == name)
    model = read(folder / name)
    assert {key: getattr(model, key) for key in right} == right


def test_mimos_windowed_layers_have_their_own_sizes():
    windowed = {"swa_num_attention_heads": 6, "swa_num_key_value_heads": 3, "swa_head_dim": 10}
    model = config(model_type="mimo_v2", swa_v_head_dim=7, sliding_window_size=9, **windowed)
    (kind,) = (kind for kind in model.attention if kind.window)
    assert (kind.heads, kind.kv_heads, kind.key_dim, kind.value_dim) == (6, 3, 10, 7)
    assert kind.window == 9


def test_a_part_that_is_replaced_by_a_linear_layer_is_one_matrix_with_no_cache():
    linear = {"replace_with_linear": True}
    blocks = [
        {"attention": linear, "ffn": linear},
        {"attention": {"no_op": True, **linear}, "ffn": linear},
    ]
    model = config(model_type="nemotron-nas", num_hidden_layers=2, block_configs=blocks)
    assert (model.matmul_params, model.kv_elements_per_token) == (4096 * (3 * 4096 + 32_000), 0)
