import random

import pytest

from tests.support import PEAK, STEPS, TIME, Rendered, git, series, training, write


@pytest.mark.parametrize(("memory", "signal"), [(1.01, "worse"), (1.002, None), (0.99, "better")])
def test_a_small_move_of_memory_is_a_signal_and_passes(compare, memory, signal):
    result = compare(training(), training(memory=memory))
    assert (result.code, result.metric(PEAK)["signal"]) == (0, signal)


def test_a_signal_is_in_view_and_a_rule_can_gate_on_it(compare):
    shown = Rendered(compare(training(), training(memory=1.02), "--format=markdown").out).in_view
    assert "Within tolerance, but real" in shown and "+2.0%" in shown
    gated = compare(
        training(), training(memory=1.02), config="metrics: {mem-*: {gate_signal: true}}"
    )
    assert gated.code == 1


def test_a_climb_is_a_leak_only_where_the_golden_is_flat(compare):
    name = "mem-allocated-bytes"
    flat, climbing = (series({name: {s: 2**30 + rate * s for s in STEPS}}) for rate in (0, 2**19))
    assert compare(flat, climbing).metric(name)["leak"] == 2**19
    assert "leak of 512 KiB a step" in compare(flat, climbing, "--format=markdown").out
    assert compare(climbing, climbing).metric(name)["leak"] is None


def test_step_time_is_judged_against_its_own_noise(compare):
    noise = random.Random(1)
    noisy = {step: noise.lognormvariate(0, 0.3) for step in range(1, 51)}
    slower = {step: 1.08 * seconds for step, seconds in noisy.items()}
    assert compare(series({TIME: noisy}), series({TIME: slower})).metric(TIME)["signal"] is None
    assert compare(training(), training(time=1.08)).metric(TIME)["signal"] == "worse"


def test_a_slow_cluster_is_said_once_and_hides_no_slower_job(mrbot):
    write("g", {f"{i}.json": training() for i in range(9)})
    write("r", {f"{i}.json": training(time={3: 1.5, 4: 1}.get(i, 1.2)) for i in range(9)})
    report = mrbot("compare", "g", "r", "--format=json").report
    signals = {
        c["name"]: m["signal"] for c in report["checks"] for m in c["metrics"] if m["signal"]
    }
    assert signals == {"3.json": "worse"}
    assert report["pipeline_shift"] == pytest.approx(0.2, abs=0.001)
    assert mrbot("compare", "g", "r", "--format=markdown").out.count("whole pipeline") == 1


def test_history_adds_up_refreshes_through_a_rename_and_a_broken_version(mrbot):
    git("init")
    noise, commits = [1, 1.06, 0.97, 1.05, 0.98, 1.01], []
    for index in range(6):
        name = "old.json" if index < 2 else "golden/a.json"
        if index == 2:
            write(".", {"golden/README.md": "Goldens."})
            git("mv", "old.json", name)
            git("commit", "-m", "Move it")
            write(".", {name: "{"})
            git("commit", "-am", "Break it")
        write(".", {name: training(memory=1.04**index, time=noise[index])})
        git("add", ".")
        git("commit", "-m", f"Refresh \x1b[31m{index}")
        commits.append(git("rev-parse", "--short=8", "HEAD"))
    result = mrbot("history", "golden")
    rows = {
        line.split()[0]: line.split() for line in reversed(result.out.splitlines()) if line.strip()
    }
    assert rows[PEAK][-3:] == ["+21.7%", "5", "+5%"]
    assert all(commit in result.out for commit in commits[1:]) and "\x1b" not in result.out
    assert "Left out" in result.out and "README" not in result.out


def test_history_outside_git_says_so(mrbot):
    write(".", {"a.json": training()})
    result = mrbot("history", "a.json", GIT_CEILING_DIRECTORIES="/")
    assert result.code == 2 and "git" in result.err


def test_a_signal_of_time_shows_the_medians_not_a_hiccup(compare):
    golden = dict.fromkeys(STEPS, 1.0) | {30: 3.0}
    sides = series({TIME: golden}), series({TIME: dict.fromkeys(STEPS, 1.15)})
    rule = "metrics: {iteration-time: {reduce: steps, atol: 5}}"
    rows = Rendered(compare(*sides, "--format=markdown", config=rule).out).rows
    assert rows[1][2:4] == ["1 s → 1.15 s", "+15.0% (median)"]


def test_history_of_a_table_by_metric_starts_at_the_root_commit(mrbot):
    git("init")
    git("config", "log.showRoot", "false")
    for peak in (100, 120):
        write(".", {"a.csv": f"rank,peak_memory_mb\n0,{peak}\n"})
        git("add", ".")
        git("commit", "-m", "Refresh")
    assert "+20.0%" in mrbot("history", "a.csv", "--metric", "peak_memory_mb").out


@pytest.mark.parametrize(
    ("peers", "signal"), [([1.0] * 6, "worse"), ([0.7, 0.8, 0.9, 1.1, 1.25, 1.4], None)]
)
def test_a_slower_job_must_stand_out_from_the_scatter_of_its_peers(mrbot, peers, signal):
    times = {"job.json": 1.15} | {f"peer{i}.json": time for i, time in enumerate(peers)}
    write("g", dict.fromkeys(times, training()))
    write("r", {name: training(time=time) for name, time in times.items()})
    checks = mrbot("compare", "g", "r", "--format=json").report["checks"]
    (job,) = (check for check in checks if check["name"] == "job.json")
    assert {m["name"]: m["signal"] for m in job["metrics"]}[TIME] == signal


@pytest.mark.parametrize(("factor", "signal"), [(1.09, None), (1.15, "worse")])
def test_a_slowdown_signals_past_four_percent_and_half_the_noise(compare, factor, signal):
    noisy = {step: (0.9, 1, 1.1)[step % 3] for step in range(1, 51)}  # a noise of 0.14
    slower = {step: factor * seconds for step, seconds in noisy.items()}
    assert compare(series({TIME: noisy}), series({TIME: slower})).metric(TIME)["signal"] == signal
