"""Each command on offer works, and takes its finding and nothing else."""

import json
import random
import re
import shlex

import pytest

from tests.refresh.test_guards import ask
from tests.support import (
    CONFIG,
    LOSS,
    PEAK,
    Rendered,
    curves,
    git,
    series,
    training,
    write,
)

EXACT = f"metrics: {{{LOSS}: {{rtol: 0, two_sided: true}}}}\ncomment: {{plots: false}}\n"
GRADED = "refresh: {regressions: {role: maintainer, reason: true}}\n"
RESUMING = CONFIG.replace('"}\n', '", resume: true}\n')
JITTER, HIGHER, LOWER = (training(loss=scale) for scale in (1.00001, 1.02, 0.97))
HEAVIER = training(memory=1.2)
RUNS = [
    JITTER,
    HIGHER,
    LOWER,
    HEAVIER,
    training(),
    training(loss=1.02, steps=[1, 5]),
    series(curves() | {"accuracy": {1: 0.5, 5: 0.6}}),
    series({name: v for name, v in curves(loss=1.02).items() if name != "iteration-time"}),
]
NAMES = [
    "a", "a b", "a*", "a?", "a[b]", "ab", "a=b", r"a\|b", "-a", "it's", "it\u2019s", "a`b",
    "a: [x, 1]", "$a", "a (b)", "<span>", "a  b",
]  # fmt: skip


@pytest.fixture
def mixed(make_team):
    def make(runs, config=CONFIG + EXACT):
        goldens = {f"golden/{job}.json": training() for job in runs}
        team = make_team(goldens | {".mrbot.yml": config})
        team.findings = team.run(team.pipeline(runs)).report["findings"]
        return team

    return make


def changed_by(team, command, author=None):
    """Give the goldens that the command changes, and undo it."""
    before = team.mr.head
    team.reply = ask(team, command, author)
    files = team.mr.head.files
    team.project.repository.branches[team.mr.branch] = before
    return {path for path in files if files[path] != before.files.get(path)}


def offers_of(report):
    goldens = {check["name"]: check["golden"] for check in report["checks"]}
    offered = [finding for finding in report["findings"] if finding["command"]]
    assert offered
    for finding in offered:
        yield finding["command"], {goldens[name] for name in finding["checks"]}


@pytest.mark.parametrize("seed", range(6))
def test_each_offered_comment_refreshes_exactly_its_finding(make_team, seed):
    """Jobs have awkward names, run in two child pipelines, have two results, or are resumed."""
    rng = random.Random(seed)
    suite = {
        "jobs": "*",
        "bridges": "on-{gpu}",
        "artifact": "{part}/metrics.json",
        "golden": "golden/{gpu}/{job}/{part}.json",
        "resume": seed % 2 == 1,
    }
    results = [
        (gpu, job, part)
        for job in rng.sample(NAMES, 4)
        for gpu in ["h100", "a100"][: rng.randint(1, 2)]
        for part in ["train", "eval"][: rng.randint(1, 2)]
    ]
    goldens = {"golden/{}/{}/{}.json".format(*each): training() for each in results[1:]}
    team = make_team(goldens | {".mrbot.yml": f"suites: [{json.dumps(suite)}]\n{EXACT}"})
    artifacts = {}
    for gpu, job, part in results:
        run = rng.choice(RUNS)
        files = artifacts.setdefault(gpu, {}).setdefault(job, {})
        files[f"{part}/metrics.json"] = run
        files[f"{part}/metrics_2nd.json"] = rng.choice([run, run, HIGHER])
    pipeline = team.mr.pipeline()
    for gpu, jobs in artifacts.items():
        child = pipeline.trigger(f"on-{gpu}")
        for job, files in jobs.items():
            child.start(job).end(files)
    report = team.run(pipeline).report
    shown = Rendered(team.comment).text
    for command, goldens in offers_of(report):
        assert command in shown
        assert changed_by(team, command) == goldens, (command, team.reply)


@pytest.mark.parametrize("seed", range(12))
def test_each_command_offered_on_disk_refreshes_exactly_its_finding(mrbot, tmp_path, seed):
    rng = random.Random(seed)
    names = [f"{name}.json" for name in rng.sample(NAMES, 9)]
    goldens = dict.fromkeys(names[1:], training())
    write(tmp_path, {".mrbot.yml": EXACT} | {f"new/{name}": rng.choice(RUNS) for name in names})
    old = write(tmp_path / "old", goldens)
    for command, expected in offers_of(mrbot("compare", "old", "new", "--format=json").report):
        assert mrbot(*shlex.split(command)[1:]).code == 0, command
        assert {f.name for f in old.iterdir() if f.read_text() != goldens.get(f.name)} == expected
        write(old, goldens)


def test_mixed_causes_are_not_offered_the_bare_command(mixed):
    team = mixed({"train-a": JITTER, "train-b": HIGHER})
    assert "To accept the new numbers" not in team.comment


def test_new_goldens_beside_failures_have_a_command_of_their_own(make_team):
    team = make_team({".mrbot.yml": CONFIG + EXACT})
    team.run(team.pipeline({"train-a": JITTER, "train-b": HIGHER, "train-new": HIGHER}))
    assert changed_by(team, team.offered_command(-1)) == {"golden/train-new.json"}


def resumed(make_team, runs):
    team = make_team({".mrbot.yml": RESUMING + EXACT})
    pipeline = team.mr.pipeline()
    for job, (first, second) in runs.items():
        pipeline.start(job).end({"metrics.json": first, "metrics_2nd.json": second})
    return team, team.run(pipeline).report["findings"]


def test_a_resumed_run_that_is_better_is_no_improvement(make_team):
    team, [finding] = resumed(make_team, {"train-a": (training(), LOWER)})
    assert (finding["cause"], finding["command"]) == ("regression", None)
    assert "improved" not in team.comment


def test_a_resume_check_is_in_no_finding_that_has_a_command(make_team):
    _, findings = resumed(make_team, {"train-a": (JITTER, training())})
    offered = {finding["checks"][0]: bool(finding["command"]) for finding in findings}
    assert offered == {"train-a": True, "train-a (resume)": False}


@pytest.mark.parametrize("other", [training(), training(loss=1.03), HIGHER])
def test_the_offer_works_where_two_jobs_share_a_golden(make_team, other):
    team = make_team({".mrbot.yml": CONFIG + EXACT})
    pipeline = team.mr.pipeline()
    for trigger, run in (("one", HIGHER), ("two", other)):
        pipeline.trigger(trigger).start("train-a").end({"metrics.json": run})
    team.run(pipeline)
    assert changed_by(team, team.offered_command()) == {"golden/train-a.json"}
    assert ("leaves out" in team.comment) == (other == training(loss=1.03))


def test_the_offer_for_a_signal_does_not_depend_on_which_jobs_are_read(mixed):
    runs = {f"train-{n}": training(time=0.8) for n in range(6)}
    runs |= {"train-a": training(time=0.99), "train-b": training(time=0.8, loss=1.02)}
    team = mixed(runs, CONFIG + EXACT.replace("{lm", "{iteration-time: {gate_signal: true}, lm"))
    [command] = [f["command"] for f in team.findings if f["checks"] == ["train-a"]]
    assert changed_by(team, command) == {"golden/train-a.json"}


def test_a_cause_takes_only_what_failed(mixed):
    team = mixed({"train-a": training(loss=1.00001, time=1.5, memory=0.8), "train-b": HIGHER})
    ask(team, "/refresh-golden --cause numerics")
    assert [team.golden(), team.golden("train-b")] == [curves(loss=1.00001), curves()]


def test_picks_are_pairs_and_not_their_product(mixed):
    team = mixed(dict.fromkeys(["train-a", "train-b"], training(loss=1.2, memory=1.2)))
    ask(team, f"/refresh-golden --pick 'train-a={LOSS}' --pick train-b={PEAK}")
    assert [team.golden(), team.golden("train-b")] == [curves(loss=1.2), curves(memory=1.2)]


def test_a_pick_takes_one_row(compare, tmp_path):
    def table(first, second):
        return json.dumps({"batch_1": {"latency_ms": first}, "batch_2": {"latency_ms": second}})

    compare(table(10, 10), table(20, 20), "--update", "--pick=golden.json=latency_ms [batch_2]")
    assert (tmp_path / "golden.json").read_text() == table(10, 20)


@pytest.mark.parametrize(("rows", "written"), [("a", ("bf16", 1)), ("ab", ("fp8", 2))])
def test_a_pick_takes_a_changed_setting_only_with_all_its_numbers(compare, tmp_path, rows, written):
    def table(dtype, loss):
        return json.dumps({"dtype": dtype, "a": {"loss": loss}, "b": {"loss": loss}})

    picks = [f"--pick=golden.json=loss [{row}]" for row in rows]
    compare(table("bf16", 1), table("fp8", 2), "--update", *picks)
    assert (tmp_path / "golden.json").read_text() == table(*written)


def test_one_metric_is_not_taken_alone_under_a_changed_setting(compare, tmp_path):
    golden = json.dumps({"dtype": "bf16", "loss": 1, "accuracy": 0.9})
    run = json.dumps({"dtype": "fp8", "loss": 2, "accuracy": 0.5})
    assert compare(golden, run, "--update", "--metric=loss").code == 1
    assert (tmp_path / "golden.json").read_text() == golden


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--cause noise", "is no cause"),
        ("--cause improvement", "No chosen check has the cause"),
        ("--exclude train-z", "matches `train-z`"),
        ("--pick train-a=los", "names no metric"),
        ("--pick 'train-a=lm loss' --all", "no other choice"),
    ],
)
def test_a_mistaken_choice_commits_nothing(mixed, arguments, words):
    team = mixed({"train-a": JITTER, "train-b": HIGHER})
    assert changed_by(team, f"/refresh-golden {arguments}") == set()
    assert words in team.reply


@pytest.mark.parametrize(
    ("role", "arguments", "jobs"),
    [(30, "--reason wider", "a"), (40, "", "a"), (40, "--reason wider", "ab")],
)
def test_a_regression_takes_its_role_and_its_reason(mixed, role, arguments, jobs):
    team = mixed({"train-a": JITTER, "train-b": HIGHER}, CONFIG + EXACT + GRADED)
    changed = changed_by(team, f"/refresh-golden {arguments}", team.gitlab.user("max", role=role))
    assert changed == {f"golden/train-{job}.json" for job in jobs}


def test_the_offer_says_what_a_regression_takes(mixed):
    team = mixed({"train-a": HIGHER}, CONFIG + EXACT + GRADED)
    assert "Accepting it takes the role Maintainer and `--reason 'WHY'`." in team.comment


@pytest.mark.parametrize(
    ("reason", "accepted"), [([], False), (["--reason= "], False), (["--reason=wider"], True)]
)
def test_a_shell_needs_the_reason_too(mixed, mrbot, reason, accepted):
    team = mixed({"train-a": HIGHER}, CONFIG + EXACT + "refresh: {regressions: {reason: true}}")
    mrbot("refresh", "--pipeline", team.mr.pipelines[0].id, *reason)
    assert (team.golden() != curves()) == accepted


def test_each_offer_says_what_any_refresh_takes(mixed):
    config = CONFIG + EXACT + "refresh: {role: owner, regressions: {role: maintainer}}"
    team = mixed({"train-a": JITTER, "train-b": HIGHER}, config)
    assert team.comment.count("Accepting it takes the role Owner.") == 2


@pytest.mark.parametrize("why", ["protected", "fork"])
def test_where_mrbot_may_not_push_the_offer_is_local(make_team, mrbot, why):
    team = make_team({".mrbot.yml": CONFIG + EXACT + GRADED})
    if why == "fork":
        team.mr = team.project.open(source=team.gitlab.fork(team.project, "someone/models"))
    else:
        team.project.repository.protected.add(team.mr.branch)
    git("init", cwd=write(".", team.mr.head.files))
    git("add", ".")
    git("commit", "-m", "The branch")
    object.__setattr__(team.mr.head, "sha", git("rev-parse", "HEAD"))
    team.project.repository.commits[team.mr.head.sha] = team.mr.head
    team.pipeline({"train-a": JITTER, "train-b": HIGHER})
    team.poll()
    assert "/refresh-golden" not in team.comment
    mrbot(*shlex.split(re.findall("`mrbot (refresh --local[^`]*)", team.comment)[0]))
    assert git("diff", "--name-only") == "golden/train-b.json"


@pytest.mark.parametrize(
    ("run", "comments"), [(training(), 0), (training(memory=1.02), 1), (HIGHER, 1)]
)
def test_only_a_clean_pass_needs_no_comment(mixed, run, comments):
    config = CONFIG + EXACT.replace("plots: false", "plots: false, when: needed")
    assert len(mixed({"train-a": run, "train-b": training()}, config).comments()) == comments


SIGNAL = "metrics: {iteration-time: {gate_signal: true}}\n"
# Only beside the others is `train-x` slow enough to signal.
PEERS = {f"train-{n}": training(time=0.97) for n in range(6)} | {"train-x": training(time=1.03)}


@pytest.mark.parametrize("command", ["/refresh-golden", "/refresh-golden train-x"])
def test_naming_a_job_does_not_get_past_the_role_for_regressions(mixed, command):
    team = mixed(PEERS, CONFIG + SIGNAL + "refresh: {regressions: {role: maintainer}}\n")
    assert changed_by(team, command) == set()


def test_a_failure_on_a_signal_stays_until_its_job_runs_again(mixed):
    team = mixed(PEERS, CONFIG + SIGNAL)
    team.mr.push({"train.py": "later"})
    team.run(team.pipeline({"train-0": training()}))
    assert "has not run since" in team.comment
