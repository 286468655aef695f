import re

import pytest

from bot.readers import locate

EVENTS = ["tb/a/events.out.tfevents.1.h", "tb/a/events.out.tfevents.2.h", "tb/b/x.tfevents.3.h"]


def test_every_match_is_found_in_numeric_order():
    names = ["rank10/m.json", "rank2/m.json", "rank2/other.json"]
    matches = locate.find_all(names, re.compile(r"rank\d+/m\.json"))
    assert matches == [["rank2/m.json"], ["rank10/m.json"]]


@pytest.mark.parametrize("glob", [r"tb/\w", r"tb/\w/.*", r"tb.*"])
def test_the_event_files_of_a_folder_are_one_match(glob):
    assert locate.find_all(EVENTS, re.compile(glob)) == [EVENTS[:2], EVENTS[2:]]
