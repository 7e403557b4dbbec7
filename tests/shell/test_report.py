import html
import re

import pytest
from click.testing import CliRunner
from pptx import Presentation

from majestic import RateTable
from majestic.kit.catalogue import SCREENS
from majestic.kit.links.file import to_file_text
from majestic.kit.links.link import from_link
from majestic.kit.scenario import Scenario
from majestic.shell.cli import main
from majestic.shell.report import Pack


def report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)


def pack_text(tmp_path, source, *flags):
    assert report(source, "-o", tmp_path / "r.html", *flags).exit_code == 0
    return text_of((tmp_path / "r.html").read_text("utf-8"))


def text_of(page):
    body = page.partition("<script>")[0].partition("<body>")[2]
    return html.unescape(re.sub("<[^>]*>", "", body))


def test_a_pack_opens_with_the_decision_its_subject_and_what_it_assumes(tmp_path):
    link = "/tiling?v=1&m=2048&k=1024&n=4096&clock_ghz=2"
    opening = pack_text(tmp_path, link).partition("Open in the app")[0]
    assert SCREENS["tiling"].view(from_link(link).scenario).headline in opening
    assert all(words in opening for words in ("2048×1024×4096", "Clock 2 GHz", "stand-in"))


@pytest.mark.parametrize("link", ["/workload?v=1&preset=gpt2", "v=1&preset=gpt2&subject=workload"])
def test_a_pack_on_a_model_gives_no_verdict_on_an_unnamed_gemm(tmp_path, link):
    opening = pack_text(tmp_path, link).partition("Open in the app")[0]
    assert "gpt2" in opening.partition("Subject:")[0] and "256×256×256" not in opening
    mixed = pack_text(
        tmp_path, link, "--screens", "single,roofline,batch,sram,tiling,workload"
    ).partition("Other verdicts")[2]
    assert all(re.search("256×256|K = 256", line) for line in mixed.strip().splitlines()[:5])


def test_a_pack_is_the_links_open_tab_unless_screens_are_asked_for(tmp_path):
    link = "/?v=2&tab=map&subject=workload"
    alone = pack_text(tmp_path, link)
    assert (
        re.findall('<figure data-name="(.*?)"', (tmp_path / "r.html").read_text("utf-8"))[0]
        == "aiu-map"
    )
    whole = pack_text(tmp_path, link, "--screens", "single")
    assert SCREENS["single"].view(Scenario()).headline in alone
    assert "Every figure" in whole and "Every figure" not in alone


def test_the_name_of_the_output_asks_for_powerpoint(tmp_path):
    path = tmp_path / "Review.PPTX"
    assert report("/tiling?v=2&m=2048&k=4096&n=14336", "-o", path).exit_code == 0
    first, *rest = Presentation(path).slides
    assert "2048×4096×14336" in first.shapes.title.text and 2 <= len(rest) <= 6


def test_a_pack_with_ones_own_table_and_links_claims_none_of_ours(tmp_path):
    rates = RateTable("lab", bf16=((64, 900), (8192, 2000)), fp8=((64, 1900), (8192, 4000)))
    (tmp_path / "s.json").write_text(to_file_text(Scenario(rates=rates, bandwidth_scope="hex")))
    text = pack_text(tmp_path, tmp_path / "s.json", "--screens", "single,compare,hardware,workload")
    assert re.search("“lab”(,| and) one link per HEX", text.partition("Other verdicts")[0])
    assert not re.search("(the|use a) stand-in|a link of its own|and one link per MIND", text)


def test_no_screen_of_a_pack_claims_our_readings_over_the_users(tmp_path):
    rates = RateTable("lab", bf16=((64, 900), (8192, 2000)), fp8=((64, 1900), (8192, 4000)))
    study = {"jobs": [{"m": 9, "k": 999, "n": 999}], "options": [{"clock_ghz": 2}]}
    s = Scenario(rates=rates, bandwidth_scope="hex", preset="gpt2", study=study)
    pack = Pack(s, tuple(SCREENS))
    ours = "(the|use a) stand-in|a link of its own|and one link per MIND"
    assert re.search(ours, text_of(Pack(Scenario(), ("single",)).html()))
    assert not re.search(ours, text_of(pack.html()))
    assert not re.search(ours, " ".join(line for c in pack.charts for line in c.footnote))
    assert pack.html().count("<figure ") == len(pack.charts)


def test_a_released_tab_key_is_taken_by_a_pack_and_by_a_command(tmp_path):
    link = "http://127.0.0.1:8501/tiling?v=2&k=999&tab=ranking"
    done = report(link, "--screens", "tiling", "-o", tmp_path / "r.html", "--print-link")
    assert "/tiling?v=3&k=999&" in done.stdout and "&tab=scaling" in done.stdout
    assert "The best tiles" in text_of((tmp_path / "r.html").read_text("utf-8"))
    assert "The best tiles" in CliRunner().invoke(main, ["tune", "--link", link]).stdout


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
