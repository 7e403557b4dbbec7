import io

import pandas as pd
import pytest

from majestic import InputError, study
from majestic.features.study.command import typed_changes
from majestic.features.study.entries import changes_as_keys, changes_of, loaded
from majestic.workload import Gemm
from tests.shell.test_commands import as_json, run
from tests.shell.test_report import pack_text

FLAGS = [
    *("--job", "GPT2: share=75%, phase=decode, batch=32"),
    *("--job", "1x8,192x28672: share=0.25, type_b=FP8"),
    *("--option", "=2x link: bandwidth_gbps=512, cost=1.5"),
    *("--option", "clock_ghz=1.2"),
    *("--option", "tiny: sram_mib=0.1"),
    *("--aius", "8"),
]


def test_with_no_flags_it_prints_the_worked_example_under_every_assumption():
    lines = [" ".join(line.split()) for line in run("study").stdout.splitlines()]
    assert lines[0].startswith("“2× memory bandwidth” wins at 1.44×")
    assert "as set 1.01× 1.03× 1.13× 1.44×" in lines
    assert "the vendor's schedule 1.01× 1.13× 1.06× 1.09×" in lines
    assert "stand-in" in lines[-1]
    assert any(line.endswith("“2× link” would win.") for line in lines)


def test_an_option_is_a_multiple_of_the_server_that_the_flags_describe():
    flags = "study --job 64x4096x14336 --bandwidth-gbps 180 --option bandwidth_gbps=2x --option"
    rows = as_json(flags, "fixed: bandwidth_gbps=360")["rows"]
    assert (rows[0]["option"], rows[0]["speedup"]) == ("2× link", rows[10]["speedup"])


def test_json_and_csv_hold_the_librarys_rows_and_what_they_are_about():
    jobs = [
        study.Job("gpt2", 3, phase="decode", batch=32),
        study.Job(Gemm("g", 1, 8192, 28672), 1, weights="FP8"),
    ]
    options = {"a": {"bandwidth_gbps": 512}, "b": {"clock_ghz": 1.2}}
    expected = pytest.approx(study.compare(jobs, options, aius=8).speedup.tolist())
    printed = as_json("study", *FLAGS)
    assert [row["speedup"] for row in printed["rows"][:20]] == expected
    assert {(row["speedup"], row["runs"]) for row in printed["rows"][20:]} == {(None, False)}
    assert [job["share"] for job in printed["jobs"]] == [0.75, 0.25]
    frame = pd.read_csv(io.StringIO(run("study --csv -", *FLAGS).stdout))
    assert frame.speedup.dropna().tolist() == expected
    first = frame.iloc[0]
    assert (first.option, first.changes, first.cost) == ("'=2x link", "bandwidth_gbps=512", 1.5)
    assert first.jobs.startswith("75% gpt2 decode") and "stand-in" in first.rate_table
    assert "8 AIUs" in first.today
    assert frame[frame.reading == "one link per HEX"].bandwidth_scope.tolist() == ["hex"] * 3


def test_a_file_as_a_job_travels_in_the_link_the_scenario_file_and_the_pack(tmp_path):
    table, saved = tmp_path / "net.csv", tmp_path / "s.json"
    table.write_text("m;k;n\n64;999;500\n")
    flags = [*FLAGS, "--job", f"{table}: share=50%", "--save-scenario", saved]
    first = as_json("study --print-link", *flags)
    table.unlink()
    link = first.pop("link")
    assert "/study?" in link and first["jobs"][2]["job"] == "net"
    assert first == as_json("study --link", link) == as_json("study --scenario", saved)
    assert as_json("study --option aius=2 --link", link)["jobs"][2]["job"] == "net"
    for source in (link, saved):
        text = pack_text(tmp_path, source)
        assert (
            first["verdict"].partition(". ")[0] in text.partition("Subject:")[0]
            and "256×256×256" not in text
        )


@pytest.mark.parametrize(
    ("flag", "text", "words"),
    [
        ("--job", "gpt9", "'gpt9' is neither a file nor a preset"),
        ("--job", "gpt2: batch=0", "Job 1: Batch must be"),
        ("--job", "8x8x8: batch=2", "Job 1: it takes no 'batch'"),
        ("--job", "gpt2: share=0", "needs a --job with a share"),
        ("--job", "bert-base-uncased: phase=decode", "has no decode phase"),
        ("--option", "bigger", "Option 1: it needs a change"),
        ("--option", "a: sram=24", "Option 1: it takes no 'sram'"),
        ("--sram-mib", "0.1", "cannot run today"),
    ],
)
def test_bad_input_is_named_and_nothing_is_printed(flag, text, words):
    done = run("study", flag, text, fails=True)
    assert words in done.stderr and not done.stdout


@pytest.mark.parametrize(
    "text",
    ["sram_mib=1,024, overlap=true", " SRAM-MiB = 1024 ; overlap=on,", "overlap=1 sram_mib=1024"],
)
def test_changes_as_people_type_them(text):
    (option,) = loaded({"options": [typed_changes(text)]}).options
    assert changes_as_keys(changes_of(option)) == "sram_mib=1024, overlap=true"


@pytest.mark.parametrize("text", ["24", "more sram_mib=24", "aius=1, aius=2"])
def test_changes_that_cannot_be_read_are_refused(text):
    with pytest.raises(InputError, match="name=value"):
        typed_changes(text)
