"""Every output is written whole or not at all, and never over an input."""

import os
import stat
import threading
from pathlib import Path

import pytest

from majestic import InputError
from majestic.core.files import one_command, read_text, write_output

posix = pytest.mark.skipif(os.name != "posix", reason="needs pipes, links and modes")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old.csv"
    path.write_text("old")
    return path


@pytest.mark.parametrize("stop", [KeyboardInterrupt, InputError])
@pytest.mark.parametrize("name", ["old.csv", "new.csv"])
def test_an_output_stopped_midway_leaves_things_as_they_were(old, stop, name):
    def parts():
        yield "x" * 100_000
        raise stop

    with pytest.raises(stop):
        write_output(old.with_name(name), parts())
    assert list(old.parent.iterdir()) == [old]
    assert old.read_text() == "old"


@posix
def test_a_link_stays_a_link_and_the_file_keeps_its_mode(old):
    old.chmod(0o640)
    link = old.with_name("link.csv")
    link.symlink_to(old.name)
    write_output(link, ["µ", "s"])
    assert link.is_symlink()
    assert old.read_bytes() == "µs".encode()
    assert stat.S_IMODE(old.stat().st_mode) == 0o640


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    write_output(pipe, "rows")
    reader.join(10)
    assert received == ["rows"]
    assert pipe.is_fifo()


@posix
def test_an_open_descriptor_is_added_to(old):
    with old.open("a") as log:
        write_output(f"/dev/fd/{log.fileno()}", " new")
    assert old.read_text() == "old new"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named():
    with pytest.raises(InputError, match="Cannot write '/dev/full': No space left"):
        write_output("/dev/full", "rows")


def test_a_folder_or_a_missing_folder_is_named(tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "a.csv"):
        with pytest.raises(InputError, match="Cannot write"):
            write_output(path, "rows")


def test_a_command_overwrites_neither_its_input_nor_its_other_output(old, monkeypatch):
    monkeypatch.chdir(old.parent)
    with one_command():
        read_text(old)
        with pytest.raises(InputError, match="would overwrite an input"):
            write_output("./old.csv", "new")
        assert old.read_text() == "old"
        write_output("a.csv", "first")
        with pytest.raises(InputError, match="would overwrite another output"):
            write_output("a.csv", "second")
        write_output("old.csv", "edited", updates=old)
    assert old.read_text() == "edited"
    write_output("a.csv", "the next command's")
    assert Path("a.csv").read_text() == "the next command's"
