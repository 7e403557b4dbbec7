import pytest
from click.testing import CliRunner

from majestic.cli import main
from majestic.scenario import Scenario
from majestic.scenario.file import to_file_text


def report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)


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
