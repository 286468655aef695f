import re

import pytest

from bot.demo.event_files import NAME, of_series
from bot.disk.folders import Folder
from bot.readers import ReadOptions, locate
from tests.support import series, write

EVENTS = ["tb/a/events.out.tfevents.1.h", "tb/a/events.out.tfevents.2.h", "tb/b/x.tfevents.3.h"]


def test_every_match_is_found_in_numeric_order():
    names = ["rank10/m.json", "rank2/m.json", "rank2/other.json"]
    matches = locate.find_all(names, re.compile(r"rank\d+/m\.json"))
    assert matches == [["rank2/m.json"], ["rank10/m.json"]]


@pytest.mark.parametrize("glob", [r"tb/\w", r"tb/\w/.*", r"tb.*"])
def test_the_event_files_of_a_folder_are_one_match(glob):
    assert locate.find_all(EVENTS, re.compile(glob)) == [EVENTS[:2], EVENTS[2:]]


def test_a_second_run_left_by_an_earlier_repeat_is_not_paired_with_the_last(tmp_path):
    files = {"m.json": series({"loss": {1: 3, 2: 2.5}}), "m_2nd.json": series({"loss": {2: 2}})}
    for repeat, loss in ((1, 2), (2, 2.5)):
        files[f"{repeat}/tb/run_1/{NAME}"] = of_series({"loss": {1: 3, 2: loss}})
        files[f"{repeat}/tb/run_2/{NAME}"] = of_series({"loss": {2: loss}})
    both = locate.read_resumed(Folder(write(tmp_path, files)), ["m.json"], ReadOptions())
    assert [run.metrics["loss"].values[2] for run in both] == [2.5, 2.5]
