import pickle

import pytest

import majestic
from majestic import study
from majestic.core.messages import Message, Name, RowNumber
from majestic.kit.content.wording import with_labels
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.workload import Gemm


def label(name):
    return f"“{SETTINGS[name].label}”"


def test_only_the_names_are_renamed_and_only_the_rows_renumbered():
    message = Message("Row ", RowNumber(3), ": ", Name("tile_m"), " in 'tile_m, row 7'")
    assert message == "Row 3: tile_m in 'tile_m, row 7'"
    assert message.renamed({"tile_m": "Tile M"}) == "Row 3: Tile M in 'tile_m, row 7'"
    assert message.counted_below_header() == "Row 2: tile_m in 'tile_m, row 7'"


def test_an_error_keeps_its_names_within_a_job_and_between_processes():
    with pytest.raises(majestic.InputError) as raised:
        study.compare([study.Job(Gemm("g", 8, 8, 8), aius=0, name="tile_m")], {"a": {"aius": 1}})
    error = pickle.loads(pickle.dumps(raised.value))
    assert str(error).startswith("Job 1 (tile_m): aius must be")
    assert with_labels(error.message).startswith(f"Job 1 (tile_m): {label('aius')} must be")


def test_a_lack_of_room_names_the_setting_that_would_give_it():
    why = Scenario(sram_mib=0.125).no_room()
    assert why.startswith("No tiling fits in sram_mib = 0.125.")
    assert with_labels(why).startswith(f"No tiling fits in {label('sram_mib')} = 0.125.")
