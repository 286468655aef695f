"""TensorBoard event files."""

import json
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.util.tensor_util import make_ndarray, make_tensor_proto

from bot import readers
from bot.demo.event_files import NAME, file_of, of_series, record, scalar
from bot.readers.events import framing
from tests.support import LOSS, curves, series, training, values_in, write


def tensor(tag, step, value, plugin="scalars"):
    about = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=plugin))
    one = Summary.Value(tag=tag, metadata=about, tensor=make_tensor_proto(value))
    return record(step=step, summary=Summary(value=[one]))


def restart(step):
    return record(step=step, session_log=SessionLog(status=SessionLog.START))


def read(data):
    return readers.read([readers.Source.of(NAME, data)], readers.ReadOptions())


def tensorboards_own(path):
    numbers = {}
    for event in LegacyEventFileLoader(str(path)).Load():
        for value in event.summary.value:
            if value.HasField("simple_value"):
                numbers.setdefault(value.tag, {})[event.step] = value.simple_value
            elif value.metadata.plugin_data.plugin_name == "scalars":
                numbers.setdefault(value.tag, {})[event.step] = float(make_ndarray(value.tensor))
    return numbers


# A text that holds whole records must not be taken for them.
DECOY = tensor("notes", 1, scalar("decoy", 1, 1) * 20, "text")
_KINDS = {
    "a": scalar,
    "b": scalar,
    "a long tag vs samples é": scalar,
    "f4": lambda tag, step, number: tensor(tag, step, np.float32(number)),
    "f8": lambda tag, step, number: tensor(tag, step, np.float64(number)),
    "text": lambda *_: DECOY,
}
_STRETCHES = st.tuples(
    st.sampled_from(list(_KINDS)),
    st.sampled_from([0, 120, 16380, 2**40]),
    st.lists(st.floats(width=32), min_size=1, max_size=30),
)


@given(st.lists(_STRETCHES, max_size=8), st.sampled_from([64, 1000, 2**21]), st.randoms())
def test_it_reads_what_tensorboard_reads(tmp_path, monkeypatch, stretches, chunk, random):
    records = [
        _KINDS[tag](tag, first + i, number)
        for tag, first, numbers in stretches
        for i, number in enumerate(numbers)
    ]
    random.shuffle(records)
    monkeypatch.setattr(framing, "CHUNK", chunk)
    path = write(tmp_path, {NAME: file_of(records)}) / NAME
    ours, theirs = values_in(path.read_bytes(), NAME), tensorboards_own(path)
    assert json.dumps(ours, sort_keys=True) == json.dumps(theirs, sort_keys=True)


@given(st.data())
def test_no_flipped_bit_goes_unnoticed(data):
    content = bytearray(of_series(curves(steps=range(1, 30))))
    content[data.draw(st.integers(0, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    [damage] = read(bytes(content)).damage
    assert NAME in damage and "checksum" in damage


def test_a_bad_checksum_never_passes_even_in_a_tag_that_nobody_wants(compare):
    run = of_series(curves()) + scalar("other", 1, 1)[:-1] + b"\xff"
    result = compare(training(), run)
    assert (result.code, result.check()["status"]) == (3, "error")


def test_a_cut_off_tail_fails_only_a_run_that_is_then_short(compare):
    assert compare(training(), of_series(curves()) + scalar(LOSS, 51, 1)[:20]).code == 0
    short = compare(training(), of_series(curves())[:-9])
    assert short.code == 1 and "cut off" in short.check()["problem"]


def test_extract_prints_what_came_before_the_damage(mrbot):
    write(".", {NAME: file_of([scalar("m", 1, 2), scalar("m", 2, 3)[:-2]])})
    result = mrbot("extract", NAME)
    assert (result.code, json.loads(result.out)["m"]["values"]) == (3, {"1": 2})


def test_a_resumed_folder_and_what_a_restart_voids(mrbot):
    first = file_of(scalar("m", step, 1) for step in range(1, 7))
    second = file_of([restart(3), scalar("m", 3, 2), scalar("m", 4, 2)])
    write("tb", {"events.out.tfevents.9.b": first, "events.out.tfevents.10.a": second})
    values = json.loads(mrbot("extract", "tb").out)["m"]["values"]
    assert values == {"1": 1, "2": 1, "3": 2, "4": 2}


def test_only_the_tags_that_the_golden_or_a_rule_names_are_shown(compare):
    run = of_series(curves() | {"grad-norm": {1: 1}, "world-size": {1: 8}})
    result = compare(series({LOSS: curves()[LOSS]}), run, config="metrics: {grad-norm: {}}")
    assert [metric["name"] for metric in result.check()["metrics"]] == [LOSS, "grad-norm"]


@pytest.mark.parametrize("length", [2**29, 2**62])
def test_a_huge_record_is_refused_unread(length):
    header = struct.pack("<Q", length)
    [damage] = read(file_of([header + struct.pack("<I", framing.masked(header))])).damage
    assert "MRBOT_MAX_RECORD_MB" in damage


def test_an_old_file_announces_no_restart_so_a_step_back_voids():
    points = [(1, 1), (2, 1), (3, 1), (4, 1), (2, 2), (3, 2), (3, 3)]
    old = record(file_version="brain.Event:1") + b"".join(scalar("m", *point) for point in points)
    assert values_in(old, NAME) == {"m": {1: 1, 2: 2, 3: 3}}


def test_extract_prints_a_long_series_whole(mrbot):
    points = {step: step / 4 for step in range(0, 75_000, 3)}
    write(".", {NAME: of_series({"m": points})})
    printed = mrbot("extract", NAME).out
    assert values_in(printed) == {"m": points} and '"end_step": 74997' in printed
