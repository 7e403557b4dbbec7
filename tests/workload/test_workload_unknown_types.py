"""A config whose `model_type` is not known: its nearest family, and reading it as that."""

import json

import pytest
from click.testing import CliRunner

from majestic import InputError
from majestic.shell.cli import main
from majestic.workload import read
from majestic.workload.gemm import WARNING
from majestic.workload.importers import UnknownType

DENSE = {
    "model_type": "novel",
    "hidden_size": 2048,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "intermediate_size": 4096,
    "vocab_size": 1000,
    "max_position_embeddings": 4096,
    "rope_theta": 10_000,
    "rms_norm_eps": 1e-5,
}
EXPERTS = {"num_local_experts": 8, "num_experts_per_tok": 2}


def saved(keys):
    return json.dumps(keys).encode()


def refused(content):
    with pytest.raises(UnknownType) as caught:
        read(content)
    return caught.value


def test_the_refusal_names_the_nearest_family_and_what_it_would_miss():
    keys = {**DENSE, **EXPERTS, "attn_output_gate": True, "ffn_dim_multiplier": 2}
    del keys["vocab_size"]
    assert str(refused(saved(keys))) == (
        "model_type 'novel' is not supported. The nearest family is mixtral, which ignores its "
        "'attn_output_gate', 'ffn_dim_multiplier', and supplies its own vocab_size. To read it as "
        "that, give --read-as mixtral, or read_as='mixtral' in Python"
    )


def test_a_model_read_as_another_has_its_figures_and_says_so():
    model = read(saved({**DENSE, "conv_layers": 2}), read_as=" Llama")
    assert model.gemms() == read(saved({**DENSE, "model_type": "llama"})).gemms()
    (note,) = model.notes
    assert note.startswith(f"{WARNING}the unknown type 'novel' is read as llama")
    assert "ignores its 'conv_layers'" in note


@pytest.mark.parametrize(("outer", "inner"), [("novel_vl", "qwen3"), ("llava", "qwen9")])
def test_the_language_model_of_a_model_with_vision_is_the_one_that_is_matched(outer, inner):
    text = {**DENSE, "model_type": inner, "head_dim": 8}
    content = saved({"model_type": outer, "text_config": text, "vision_config": {"depth": 2}})
    family = refused(content).family
    model = read(content, read_as=family)
    assert family.startswith("qwen") and model.hidden == 2048
    assert "vision is left out" in model.notes[0] and f"is read as {family}" in model.notes[1]


@pytest.mark.parametrize("command", [["workload"], ["serving"], ["study", "--job"]])
def test_commands_read_it_as_the_family_and_say_so(tmp_path, command):
    path, table = tmp_path / "config.json", tmp_path / "out.csv"
    path.write_bytes(saved(DENSE))
    arguments = [*command, str(path), "--json", "--csv", str(table)]
    assert "--read-as llama" in CliRunner().invoke(main, arguments).output
    result = CliRunner().invoke(main, [*arguments, "--read-as", "llama"])
    assert result.exit_code == 0 and "is read as llama" in result.output
    assert "is read as llama" in table.read_text("utf-8")


def test_a_known_type_is_read_as_itself():
    content = saved({**DENSE, **EXPERTS, "model_type": "mixtral"})
    assert read(content, read_as="llama") == read(content)


@pytest.mark.parametrize(
    ("keys", "read_as", "message"),
    [
        ({"model_type": "resnet", "depths": [3, 4]}, None, "those of no known family"),
        ({"model_type": "resnet", "depths": [3, 4]}, "llama", "gives no hidden_size"),
        (DENSE, "alpaca", "must be a model_type that docs/configs.md lists; got 'alpaca'"),
        ({**DENSE, "num_key_value_heads": 3}, "llama", "a divisor of the 8"),
    ],
)
def test_what_cannot_be_read_as_another(keys, read_as, message):
    with pytest.raises(InputError, match=message):
        read(saved(keys), read_as=read_as)


def test_real_configs_under_another_name_mostly_get_their_own_figures(reference):
    def figures(model):
        macs = sum(gemm.macs for gemm in model.gemms(tokens=9000))
        return model.matmul_params, model.kv_elements(1, 50_000), macs

    missed = []
    paths = sorted((reference / "hf_configs").rglob("*.json"))
    for path in paths:
        keys = json.loads(path.read_text())
        kind, keys["model_type"] = keys["model_type"], "novel"
        keys.get("text_config", {})["model_type"] = "novel_text"
        with pytest.raises(InputError) as caught:
            read(saved(keys))
        family = getattr(caught.value, "family", None)
        if not family or figures(read(saved(keys), read_as=family)) != figures(read(path)):
            missed.append(kind)
    assert (len(paths), missed) == (55, ["bert", "gemma2", "gemma3", "gemma3"])
