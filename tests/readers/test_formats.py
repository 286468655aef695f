"""What holds for every format, and then what is special to some."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.errors import ReadError
from bot.readers import registry
from tests.samples import MLPERF, SAMPLES
from tests.support import CONFIG, Rendered, values_in, write

each_format = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
P99, RATE = "99.00 percentile latency (ns)", "Scheduled samples per second"


@each_format
def test_it_is_known_by_its_content(sample):
    numbers = values_in(sample.text(), "no-suffix")
    assert numbers.keys() == sample.labels and numbers[sample.metric][sample.key] == 40.5


@each_format
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_saved_on_windows_it_reads_the_same(sample, encoding):
    saved = sample.text().replace("\n", "\r\n").encode(encoding)
    assert values_in(saved) == values_in(sample.text())


@each_format
def test_a_regression_fails_and_a_refresh_changes_only_that_number(compare, sample):
    texts = sample.text(), sample.text(60.5)
    assert compare(*texts, suffix=sample.suffix).code == 1
    assert compare(*texts, "--update", suffix=sample.suffix).code == 0
    assert Path(f"golden{sample.suffix}").read_text() == sample.text(60.5)


@each_format
def test_it_goes_through_a_pipeline_and_a_refresh(make_team, sample):
    path = f"golden/train-c{sample.suffix}"
    team = make_team(
        {".mrbot.yml": CONFIG.replace("}.json", "}" + sample.suffix), path: sample.text()}
    )
    team.pipeline({"train-c": sample.text(60.5)})
    team.say("/refresh-golden")
    team.poll()
    assert "1 failed" in team.comment and team.mr.head.files[path].decode() == sample.text(60.5)


_JUNK = st.sampled_from(
    [*'{}[]",:;|\n\t-.0e', "", "null", "NaN", "1e999", "9" * 30, "\0", "é", "[]"]
)


@each_format
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), _JUNK), min_size=1, max_size=4))
def test_mutated_input_gives_metrics_or_a_named_error(compare, sample, edits):
    text = sample.text(60.5)
    for where, cut, junk in edits:
        at = int(where * len(text))
        text = text[:at] + junk + text[at + cut :]
    try:
        numbers = values_in(text, "mutant")
        assert all(type(v) in (int, float) for values in numbers.values() for v in values.values())
    except ReadError as error:
        assert "mutant" in str(error)
    assert compare(text, sample.text(), "--update", "--all").code in (0, 1, 3)


@pytest.mark.parametrize(
    "text",
    [
        "step;loss\n1;2,5\n2;1250,75\n",
        "step;loss\n1;2,5\n2;1.250,75\n",
        '"step","loss"\n"1","2.5"\n"2","1,250.75"\n',
        " Step , loss \n\n1, 2.5\n,\n2, 1250.75\n",
        "Run of Tuesday\n\nstep,loss\n1,2.5\n2,1250.75",
        "step,loss\n1,2.5\n2,1250.75\nTotal,1253.25\n",
        '{"step": 1, "loss": 2.5}\r{"step": 2, "loss": 1250.75}\r',
        "sep=;\nstep;loss\n1;2.5\n2;1250.75\n",
        "| step,loss |\n| 1,2.5 |\n| 2,1250.75 |\n",
    ],
)
def test_tables_as_people_save_them(text):
    assert values_in(text) == {"loss": {1: 2.5, 2: 1250.75}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('step,loss\n1,"1,250"\n', "decimals or thousands"),
        ("step,loss\n1,2\n2,3\n3,2,5\n", "more than the header"),
        ("step,loss,loss\n1,2,3\n", "two columns"),
        ("model,loss\na,1\na,2\n", "table.keys"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
        (json.dumps([MLPERF, MLPERF]), "box/chat"),
    ],
)
def test_what_is_ambiguous_is_named_not_guessed(text, cause):
    with pytest.raises(ReadError, match=cause):
        values_in(text)


@pytest.mark.parametrize("sample", ["json lines", "step series"])
@pytest.mark.parametrize("around", ["# Exported, today\n%s", "// note\n\n%s", "```json\n%s\n```\n"])
def test_a_comment_or_a_fence_around_json_is_read_past_and_kept(compare, sample, around):
    assert (
        compare(around % SAMPLES[sample].text(), SAMPLES[sample].text(60.5), "--update").code == 0
    )
    assert Path("golden.json").read_text() == around % SAMPLES[sample].text(60.5)


def test_a_sum_under_ranks_is_no_rank_but_a_row_named_total_is_a_row():
    ranks = SAMPLES["ranks"].text()
    assert values_in(ranks + "Total,,112.25\n") == values_in(ranks)
    assert values_in("phase,time_ms\nload,1\ntotal,3\n") == {"time_ms": {"load": 1, "total": 3}}


def test_a_golden_and_its_run_may_differ_in_format(compare):
    assert compare(SAMPLES["tsv"].text(), SAMPLES["json lines"].text(60.5), "--update").code == 0
    assert Path("golden.json").read_text() == SAMPLES["tsv"].text(60.5)


def records(*changes):
    return json.dumps([MLPERF | change for change in changes])


def test_mlperf_rows_pair_by_identity_and_a_lost_one_is_missing(compare):
    other = {"informal_model": "code", RATE: 7}
    assert compare(records({}, other), records(other, {})).code == 0
    assert (
        compare(records({}, other), records({})).metric(RATE, row="box/code")["status"] == "missing"
    )


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({RATE: 90}, 1),
        ({RATE: 200}, 0),
        ({P99: 106e6}, 1),
        ({"50.00 percentile latency (ns)": 9e7}, 1),
        ({"50.00 percentile latency (ns)": 5e7}, 0),
    ],
)
def test_mlperf_gates_the_throughput_and_the_bounded_percentile(compare, change, code):
    assert compare(records({}), records(change)).code == code


@pytest.mark.parametrize(
    "change", [{"Result is": "INVALID"}, {"Performance constraints satisfied": "NO"}, {P99: 131e6}]
)
def test_an_unsound_mlperf_result_fails_and_never_becomes_golden(compare, change):
    assert compare(records(change), records(change)).code == 1
    assert compare("{}", records(change), "--update", "--all").code == 1
    assert Path("golden.json").read_text() == "{}"


def test_a_changed_setting_is_pointed_out(compare):
    [note] = compare(records({}), records({"target_qps": 80})).check()["notes"]
    assert "`target_qps` changed from `100` to `80`" in note


def test_one_rank_fails_although_the_mean_stays_and_ranks_make_one_line(compare):
    def ranks(*peaks):
        rows = (f"zero,{rank},{peak}\n" for rank, peak in enumerate(peaks))
        return "config,rank,peak_memory_mb\n" + "".join(rows)

    sides, capacity = (ranks(50, 50, 50, 50), ranks(50, 40, 60, 50)), "metrics: {peak*: {max: 80}}"
    result = compare(*sides, "--format=markdown", config=capacity, suffix=".csv")
    [row] = {tuple(row) for row in Rendered(result.out).rows if row[0] == "golden.csv"}
    said = "regressed; worst is rank 2 of 4; imbalance 1.50\u00d7; 25.0% headroom to 80 MB"
    assert (result.code, row[2], row[5].strip()) == (1, "50 MB → 60 MB", said)
    reply = compare(ranks(50, 50, 50, 50), ranks(50, 50, 60, 50), "--update", suffix=".csv").err
    assert "rank 2 of 4" in reply


def test_another_package_adds_a_format_by_an_entry_point(tmp_path, monkeypatch, request):
    module = (
        "from bot.model import Metric, Run\nfrom bot.readers import Format\n"
        "FORMAT = Format('tally', lambda d: d.text.startswith('tally'),\n"
        "  lambda d, options: Run({'marks': Metric('marks', {1: d.text.count('|')})}))"
    )
    about = {
        "METADATA": "Name: tally\nVersion: 1",
        "entry_points.txt": "[mrbot.formats]\nt = tally:FORMAT",
    }
    write(tmp_path / "tally-1.dist-info", about)
    monkeypatch.syspath_prepend(write(tmp_path, {"tally.py": module}))
    registry.formats.cache_clear()
    request.addfinalizer(registry.formats.cache_clear)
    assert values_in("tally |||") == {"marks": {1: 3}}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("step,host,peak_memory_mb\n1,n1,200\n1,n2,300\n", "`table.keys` to `host`"),
        ("step,lr,loss\n1,0.1,2\n2,0.1,1\n1,0.01,3\n2,0.01,2\n", "`table.keys` to `lr`"),
        ("step,acc,loss\n1,0.9,tensor(2.1)\n2,0.9,tensor(2.0)\n", "tensor"),
        ("model,acc,peak_memory\na,0.9,10 GB\nb,0.8,12 GB\n", "10 GB"),
    ],
)
def test_numbers_that_would_be_lost_are_an_error(text, named):
    with pytest.raises(ReadError, match=named):
        values_in(text)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("epoch,step,loss\n0,1,3\n1,1,2\n", {"loss/0": {1: 3}, "loss/1": {1: 2}}),
        ("step,host,loss\n1,a,3\n2,a,9\n2,b,2\n", {"loss": {1: 3, 2: 2}}),
        ("name,loss\n#1,1\n# a remark\nnone,2\n", {"loss": {"#1": 1, "none": 2}}),
        ("step,GPU %,reward_margin\n1,95,2\n", {"GPU %": {1: 95}, "reward_margin": {1: 2}}),
        ("loss\n2,5\n1,5\n", {"loss": {1: 2.5, 2: 1.5}}),
        ('{"acc": 0.9, "loss": {"values": [2]}}', {"acc": {"": 0.9}, "loss": {1: 2}}),
        ("1 2.0\n# step skipped\n4 1.5\n", {"loss": {1: 2, 4: 1.5}}),
        ("step,loss\n1,2\n#2,99\n#done, all good\n", {"loss": {1: 2}}),
        ("config,rank,mem\na,0,5\na,1,6\nTotal,1,11\n", {"mem": {"a/0": 5, "a/1": 6}}),
        ('[{"step": 1, "mem": ["1.5"]}]', {"mem/0": {1: 1.5}}),
        ("1,2.5\n1,2.4\n2,2.1\n", {"loss": {1: 2.4, 2: 2.1}}),
        ("step,loss,elapsed\n1,2,12s\n2,1,24s\n", {"loss": {1: 2, 2: 1}}),
        ("step,mem\n1,7\n2,7\n1,8\n2,8\n", {"mem": {1: 8, 2: 8}, "mem/earlier 1": {1: 7, 2: 7}}),
        ('[{"model": "a", "gpu_memory": "80GB", "loss_fns": ["ce"], "f1": 1}]', {"f1": {"a": 1}}),
    ],
)
def test_no_number_hides_another(text, numbers):
    assert values_in(text) == numbers


def test_an_mlperf_run_brings_its_rules_to_a_golden_of_another_format(mrbot, compare):
    write(".", {"first.json": json.dumps([MLPERF])})
    slower = json.dumps([MLPERF | {RATE: MLPERF[RATE] * 0.93}])
    assert compare(mrbot("extract", "first.json").out, slower).code == 1
