import html
import re

import pytest
from click.testing import CliRunner

from majestic import RateTable
from majestic.cli import main
from majestic.scenario import Scenario
from majestic.scenario.file import to_file_text
from majestic.scenario.link import from_link
from majestic.screens.catalogue import SCREENS


def report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)


def pack_text(tmp_path, source, *flags):
    assert report(source, "-o", tmp_path / "r.html", *flags).exit_code == 0
    page = (tmp_path / "r.html").read_text("utf-8").partition("<script>")[0]
    return html.unescape(re.sub("<[^>]*>", "", page.partition("<body>")[2]))


def test_a_pack_opens_with_the_decision_its_subject_and_what_it_assumes(tmp_path):
    link = "/tiling?v=1&m=2048&k=1024&n=4096&clock_ghz=2"
    opening = pack_text(tmp_path, link).partition("Other verdicts")[0]
    assert SCREENS["tiling"].view(from_link(link).scenario).headline in opening
    assert all(words in opening for words in ("2048×1024×4096", "Clock 2 GHz", "stand-in"))


@pytest.mark.parametrize(
    "link", ["/workload?v=1&preset=gpt2", "/?v=1&preset=gpt2&subject=workload"]
)
def test_a_pack_on_a_model_gives_no_verdict_on_an_unnamed_gemm(tmp_path, link):
    opening = pack_text(tmp_path, link).partition("Open in the app")[0]
    assert "gpt2" in opening.partition("Subject:")[0] and "256×256×256" not in opening
    mixed = pack_text(
        tmp_path, link, "--screens", "single,roofline,batch,sram,tiling,workload"
    ).partition("Other verdicts")[2]
    assert all(re.search("256×256|K = 256", line) for line in mixed.strip().splitlines()[:5])


def test_a_pack_with_ones_own_table_and_links_claims_none_of_ours(tmp_path):
    rates = RateTable("lab", bf16=((64, 900), (8192, 2000)), fp8=((64, 1900), (8192, 4000)))
    (tmp_path / "s.json").write_text(to_file_text(Scenario(rates=rates, bandwidth_scope="hex")))
    text = pack_text(tmp_path, tmp_path / "s.json", "--screens", "single,compare,hardware,workload")
    assert "“lab” and one link per HEX" in text.partition("Other verdicts")[0]
    assert not re.search("(the|use a) stand-in|a link of its own|and one link per MIND", text)


def test_a_pack_never_overwrites_its_scenario(tmp_path):
    mine, text = tmp_path / "mine.json", to_file_text(Scenario(m=7))
    mine.write_text(text)
    done = report(mine, "--screens", "sram", "-o", mine)
    assert done.exit_code == 1 and "overwrite an input" in done.stderr
    assert mine.read_text() == text


@pytest.mark.parametrize("browser", ["/bin/false", "/no/such/browser", __file__])
def test_a_browser_that_does_not_run_gives_a_message(tmp_path, monkeypatch, browser):
    pytest.importorskip("kaleido")
    monkeypatch.setenv("BROWSER_PATH", browser)
    folder = tmp_path / "figures"
    done = report("/?v=1", "--screens", "sram", "-o", tmp_path / "r.html", "--figures", folder)
    assert done.exit_code == 1 and "BROWSER_PATH" in done.stderr
    assert not folder.exists()
