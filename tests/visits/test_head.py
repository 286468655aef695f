"""The comment is about the merge request's head, across its pipelines."""

import pytest

from tests.support import CONFIG, HEAVIER, PEAK, SAME, Rendered, curves, training, write

GATED = CONFIG + "comment: {commit_status: true, plots: false}\n"
B = {"train-b": training()}


@pytest.fixture
def team(make_team):
    return make_team({".mrbot.yml": GATED})


def shown(team):
    return Rendered(team.comment).in_view


def state(pipeline):
    return pipeline.statuses[-1][1] if pipeline.statuses else None


def idle_requests(team):
    team.poll()
    team.gitlab.requests.clear()
    team.poll()
    assert not team.writes()
    for_the_round = 1  # the default branch's config, which says what is watched
    return (
        len(team.gitlab.seen("merge_requests/|pipelines|jobs|repository|graphql")) - for_the_round
    )


@pytest.mark.parametrize("by_run", [False, True])
def test_a_green_pipeline_of_other_jobs_hides_no_failure(team, by_run):
    red, green = team.pipeline(HEAVIER, "merge"), team.pipeline(B, "branch")
    assert (team.run(green) if by_run else team.poll()).code == 0
    assert "1 failed, 1 passed" in shown(team)
    assert (state(red), state(green)) == ("failed", "failed")


def test_the_offered_command_takes_from_each_pipeline(team):
    team.pipeline(HEAVIER)
    team.pipeline({"train-b": training(memory=1.08)}, "branch")
    team.poll()
    team.say(team.offered_command())
    team.poll()
    assert team.golden("train-a") == team.golden("train-b") == curves(memory=1.08)


@pytest.mark.parametrize("seen", [True, False])
def test_a_failure_stays_through_pushes_until_its_job_runs_again(team, seen):
    failed = team.pipeline(HEAVIER, "branch")
    if seen:
        team.poll()
        failed.jobs[0].expired = True
    for number in range(2):
        team.mr.push({"b.py": str(number)})
        later = team.pipeline(B, "branch")
        team.poll()
        assert f"train-a: It failed on commit {failed.commit.sha[:8]}" in shown(team)
        assert state(later) == "failed"
    mended = team.pipeline(SAME)
    team.poll()
    assert "2 passed" in shown(team)
    assert state(mended) == "success"


def test_a_cancelled_run_does_not_end_a_failure(team):
    failed = team.pipeline(HEAVIER)
    team.poll()
    team.mr.push({"a.py": "try"})
    team.mr.pipeline().start("train-a").end(None, "canceled")
    team.poll()
    team.mr.push({"b.py": "other"})
    team.pipeline(B)
    team.poll()
    assert failed.commit.sha[:8] in shown(team)


def test_a_pass_on_a_commit_that_no_visit_saw_ends_a_failure(team):
    team.pipeline(HEAVIER)
    team.poll()
    for runs in (SAME, B):
        team.mr.push({"a.py": str(runs.keys())})
        last = team.pipeline(runs)
    team.poll()
    assert state(last) == "success"


def test_a_failure_ends_with_its_golden(team):
    team.pipeline(HEAVIER)
    team.poll()
    team.mr.push({"golden/train-a.json": None})
    later = team.pipeline(B)
    team.poll()
    assert state(later) == "success"


def test_a_failure_closes_the_gate_of_a_push_that_runs_no_test(team):
    team.pipeline(HEAVIER)
    team.poll()
    team.mr.push({"README.md": "Docs."})
    docs = team.pipeline({"lint": ""})
    team.poll()
    assert state(docs) == "failed"
    assert PEAK in shown(team)


def test_a_green_comment_is_out_of_date_after_a_push_with_no_pipeline(team):
    team.pipeline(SAME)
    team.poll()
    for number in range(2):
        head = team.mr.push({"a.py": str(number)})
        team.poll()
    assert "✅" not in team.comment
    assert shown(team).count("Out of date") == 1
    assert head.sha[:8] in shown(team)
    assert idle_requests(team) <= 3


def test_after_a_force_push_back_the_older_pipeline_is_reported(team):
    first = team.pipeline(HEAVIER)
    team.mr.push({"a.py": "mended"})
    team.pipeline(SAME)
    team.poll()
    team.project.repository.branches[team.mr.branch] = first.commit
    team.poll()
    assert "1 failed" in shown(team)


@pytest.mark.parametrize(("kind", "gate"), [("merge", "failed"), ("head", "success")])
def test_a_change_of_target_outdates_it(team, kind, gate):
    team.project.repository.push("release", {"other.py": ""})
    pipeline = team.pipeline(SAME, kind)
    team.poll()
    team.mr.retarget("release", team.developer)
    team.poll()
    assert "out of date" in shown(team)
    assert state(pipeline) == gate


def test_a_merged_result_is_outdated_only_by_a_change_of_its_own_goldens(team):
    pipeline = team.pipeline(SAME, "merge")
    team.poll()
    team.project.repository.push("main", {"other.py": ""})
    team.gitlab.requests.clear()
    assert idle_requests(team) <= 4
    team.project.repository.push("main", {"golden/train-b.json": training(loss=2)})
    team.poll()
    assert "✅" in team.comment
    team.project.repository.push("main", {"golden/train-a.json": training(loss=0.5)})
    team.poll()
    assert "has changed golden/train-a.json" in shown(team)
    assert state(pipeline) == "failed"


def test_two_pipelines_with_children_still_cost_three_requests(team):
    children = [team.mr.pipeline(kind).trigger(kind) for kind in ("head", "branch")]
    for child, name in zip(children, ("train-a", "train-b"), strict=True):
        child.start(name).end({"metrics.json": training()})
    assert idle_requests(team) == 3
    children[0].start("train-a").end({"metrics.json": training(memory=2)})
    team.poll()
    assert "1 failed" in shown(team)


def test_a_squashed_train_counts_as_the_head(team):
    team.pipeline(SAME, "merge")
    train = team.pipeline(HEAVIER, "train")
    object.__setattr__(train.commit, "parents", train.commit.parents[:1])
    assert "latest commit" not in str(team.run(train).report["notes"])
    assert "1 failed" in shown(team)
    assert "Out of date" not in shown(team)


def test_a_stale_golden_of_another_platform_stays_in_view(make_team):
    suite = "{jobs: '{test}-on-{gpu}', artifact: '**/*.json', golden: 'g/{test}/{gpu}.json'}"
    names = ["gpt/a100", "gpt/h100", *(f"t{number}/a100" for number in range(5))]
    team = make_team(
        {".mrbot.yml": f"suites: [{suite}]"} | {f"g/{n}.json": training() for n in names}
    )
    team.mr.push({"g/gpt/h100.json": training(memory=2)})
    team.run(team.pipeline({"gpt-on-h100": training(memory=2)}))
    assert "g/gpt/a100.json is stale" in shown(team)
    assert "g/t0" not in shown(team)


def test_each_name_has_its_own_config_comment_status_and_refresh(make_team, mrbot):
    parts = {f".mrbot/{name}.yml": GATED.replace("train-*", f"train-{name}") for name in "ab"}
    team = make_team(parts)
    pipeline = team.pipeline(HEAVIER | {"train-b": training(memory=1.08)})
    for name in "abab":
        mrbot("poll", "--once", "--name", name)
    assert len(team.comments()) == 2
    assert pipeline.statuses == [(f"mrbot/golden-values/{name}", "failed") for name in "ab"]
    bare, named = team.say("/refresh-golden"), team.say("/refresh-golden --name b")
    mrbot("poll", "--once", "--name", "a")
    assert "--name" in team.replies(bare)[0]
    assert "Refreshed 1" in team.replies(named)[0]
    assert (team.golden("train-a"), team.golden("train-b")) == (curves(), curves(memory=1.08))


def test_a_named_report_by_a_config_that_the_poller_lacks_is_not_refreshed(team):
    write(".", {"own.yml": GATED})
    pipeline = team.pipeline(HEAVIER)
    team.run(pipeline, "--name", "own", "--config", "own.yml")
    command = team.say("/refresh-golden --name own")
    team.poll()
    assert ".mrbot/own.yml" in team.replies(command)[0]
    assert team.mr.head is pipeline.commit


@pytest.mark.parametrize("how", ["improved", "other jobs"])
def test_a_stale_golden_stays_in_view_whatever_ran(make_team, how):
    suite = "{jobs: '{test}-on-{gpu}', artifact: '**/*.json', golden: 'g/{test}/{gpu}.json'}"
    names = ["gpt/a100", "gpt/h100", *(f"t{number}/a100" for number in range(5))]
    team = make_team(
        {".mrbot.yml": f"suites: [{suite}]"} | {f"g/{n}.json": training() for n in names}
    )
    team.mr.push({"g/gpt/h100.json": training(memory=0.7)})
    runs = (
        {"gpt-on-h100": training(memory=0.7)} if how == "improved" else {"t0-on-a100": training()}
    )
    team.run(team.pipeline(runs))
    assert "g/gpt/a100.json is stale" in shown(team)


@pytest.mark.parametrize("config", [None, GATED.replace("train-*", "nothing")])
def test_a_merge_request_that_switches_off_all_its_checks_is_no_pass(team, config):
    team.mr.push({".mrbot.yml": config})
    pipeline = team.pipeline(HEAVIER)
    assert idle_requests(team) <= 3
    assert PEAK in shown(team)
    assert state(pipeline) == "failed"


def test_a_branch_from_before_the_config_gets_no_comment(make_team):
    team = make_team({".mrbot.yml": GATED.replace("train-*", "nothing")})
    team.project.repository.push("main", {".mrbot.yml": GATED})
    team.pipeline(HEAVIER)
    team.poll()
    assert not team.comments()


def test_a_merge_request_that_drops_strict_passes_only_by_its_own_rules(make_team):
    team = make_team({".mrbot.yml": GATED + "strict: true\n"})
    team.mr.push({".mrbot.yml": GATED})
    team.run(team.pipeline(SAME))
    assert "only by this merge request's own rules" in shown(team)
    assert "unchecked: golden/train-b.json" in shown(team)


@pytest.mark.parametrize("options", [[], ["--config", "own.yml"]])
def test_a_poller_with_no_name_outdates_a_named_report(make_team, options):
    team = make_team({".mrbot.yml": "version: 1\n", ".mrbot/own.yml": GATED})
    write(".", {"own.yml": GATED})
    team.run(team.pipeline(SAME), "--name", "own", *options)
    team.mr.push({"a.py": "later"})
    idle_requests(team)
    assert "✅" not in team.comment
