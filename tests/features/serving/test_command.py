import json

import pandas as pd
import pytest
from click.testing import CliRunner

from majestic import gpu, serving
from majestic.gpu.chip_file import chip_file_text
from majestic.kit.links.link import from_link
from majestic.serving.traffic import LOADS
from majestic.shell.cli import main

TURNS = """prompt_tokens,cached_tokens,output_tokens,pause_s
3000,1000,100,2
4001,3000,300,4
5002,3001,200,60
"""


def run(line, *more):
    return CliRunner().invoke(main, ["serving", *line.split(), *map(str, more)])


def content(line, *more):
    return json.loads(run(line, *more, "--json").stdout)


def test_it_gives_the_librarys_figures(tmp_path):
    line = "llama-3.1-70b --chip h200_sxm --gpus 4 --engine trtllm --load Chat --pause-s 5"
    machines = serving.Server(engine="trtllm"), serving.Node("h200_sxm", 4, "trtllm")
    server, node = (
        serving.capacity("llama-3.1-70b", machine, **LOADS["chat"] | {"pause_s": 5})
        for machine in machines
    )
    found = content(line)
    verdict = found["verdict"]
    assert [row["tokens_per_s"] for row in found["capacity"]] == [
        server.tokens_per_s,
        node.tokens_per_s,
    ]
    assert verdict["lead"] == pytest.approx(server.tokens_per_s_per_kw / node.tokens_per_s_per_kw)
    assert next(iter(verdict["leads"].items())) == ("as set", verdict["lead"])
    assert verdict["winner"] == ("Majestic" if verdict["lead"] >= 1 else "4 × H200 SXM")
    assert verdict["gpus_replaced"] == pytest.approx(4 * server.tokens_per_s / node.tokens_per_s)

    text = run(line, "--csv", tmp_path / "curves.csv", "--map-csv", tmp_path / "map.csv").stdout
    assert "no offloading" in text and "being tried" not in text
    for name in ("curves.csv", "map.csv"):
        own = pd.read_csv(tmp_path / name).query("tpot_target_ms == 50 and prompt_tokens == 12035")
        assert list(own.tokens_per_s[:2]) == pytest.approx([server.tokens_per_s, node.tokens_per_s])


def test_a_file_sets_the_five_numbers_and_is_forgotten(tmp_path):
    (path := tmp_path / "secret.csv").write_text(TURNS)
    found = content("llama-3.1-8b --print-link --load", path)
    expected = {"prompt_tokens": 4001, "cached_tokens": 2334, "output_tokens": 200}
    expected |= {"pause_s": 4, "mean_pause_s": 22}
    assert {name: found["capacity"][0][name] for name in expected} == expected
    five = {"prompt_tokens", "cached_pct", "output_tokens", "pause_s", "mean_pause_s"}
    assert from_link(found["link"]).scenario.differences().keys() == five
    assert "secret" not in json.dumps(found)


def test_what_a_files_reader_noted_is_said(tmp_path):
    (path := tmp_path / "turns.csv").write_text("prompt_tokens,output_tokens\n100,10\n")
    assert "no column cached_tokens" in run("gpt2 --load", path).stdout
    assert "no column cached_tokens" in str(content("gpt2 --load", path)["notes"])


@pytest.mark.parametrize(
    ("load", "cause"), [("agent", "chat, documents, agents"), ("x.csv", "x.csv")]
)
def test_an_unknown_load_is_refused(load, cause):
    done = run("gpt2 --load", load)
    assert done.exit_code and cause in done.output


def test_a_preset_that_is_cut_says_so():
    found = content("qwen3-32b --load agents")
    assert found["capacity"][1]["prompt_tokens"] == 40_960 - 436 and "cut" in found["notes"][0]


def test_a_chip_file_is_the_rival_and_has_no_borrowed_power(tmp_path):
    chip = gpu.Chip(name="Mine", bf16_tflops=900, memory_gbps=3000, memory_gb=96)
    (path := tmp_path / "chip.json").write_text(chip_file_text(chip))
    found = content("llama-3.1-8b --chip-file", path)
    assert found["rival"] == "8 × Mine" and found["verdict"]["gpus_replaced"] > 0
    unknown = ("winner", "lead", "leads", "break_even_kw", "break_even_usd_per_hour")
    assert {found["verdict"][name] for name in unknown} == {None}
