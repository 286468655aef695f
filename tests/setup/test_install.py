"""`mrbot install`, and what `doctor` says of the token and the schedules."""

import io
import os
import subprocess
import sys
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from bot.demo.fake import DROP, Response
from bot.demo.fake.state import Variable
from bot.setup import wheel
from tests.support import CONFIG, training

CI = """\
stages: [train]
.kept: {artifacts: {when: always}}
train-a: {extends: .kept, stage: train, script: a, artifacts: {paths: [results/]}}
train-b: {stage: train, script: b, artifacts: {paths: [results/]}}
"""
WHEEL = f".mrbot/ci/{wheel.name()}"


class Newcomer:
    """A project that has never seen mrbot, and its Maintainer."""

    def __init__(self, gitlab, mrbot, files):
        self.gitlab, self._mrbot = gitlab, mrbot
        self.project = gitlab.project("ml/new", {"train.py": "", **files})
        self.maintainer = gitlab.user("maintainer", role=40)
        self.pipeline = self.project.pipeline()
        for name in ("train-a", "train-b"):
            self.pipeline.start(name).end({"results/metrics.json": training()})

    def __call__(self, *arguments, user=None):
        token = (user or self.maintainer).token
        environment = self.gitlab.environment(self.project) | {"MRBOT_TOKEN": token}
        result = self._mrbot(*arguments, **environment)
        result.said = " ".join((result.out + result.err).split())
        bots = [each.user.token for each in self.project.access_tokens]
        assert not any(secret in result.said for secret in (token, *bots))
        own = self.maintainer.token.encode()
        assert not any(own in request.body for request in self.gitlab.requests)
        return result

    @property
    def mr(self):
        [mr] = self.project.merge_requests.values()
        return mr

    @property
    def live(self):
        return [token.user for token in self.project.access_tokens if token.active]

    @property
    def writes(self):
        return self.gitlab.seen("^(POST|PUT|DELETE) /api/v4")


@pytest.fixture
def make(gitlab, mrbot):
    return lambda files: Newcomer(gitlab, mrbot, files)


@pytest.fixture
def new(make):
    return make({".gitlab-ci.yml": CI})


def test_its_merge_request_passes_and_then_catches_a_change(new):
    main = new.project.repository.branches["main"]
    new.project.pipeline().start("lint").end(None)  # newer, but it has no results
    result = new("install")
    assert result.code == 0 and new.project.repository.branches["main"] is main
    assert "`artifacts: when: always`: `train-b`." in result.said
    assert '"Pipelines must succeed" is off' in result.said
    goldens = ["golden/train-a.json", "golden/train-b.json"]
    files = [".gitlab-ci.yml", ".mrbot.yml", WHEEL, ".mrbot/ci/mrbot.yml", *goldens]
    assert new.mr.head.changed_since(main) == files
    [bot] = new.live
    assert (bot.role, bot.scopes) == (30, ("api",))
    assert new.project.variables == {"MRBOT_TOKEN": Variable(bot.token, masked=True)}
    for memory, code in ((1, 0), (1.2, 1)):
        new.mr.push({"train.py": str(memory)})
        pipeline = new.mr.pipeline()
        for name in ("train-a", "train-b"):
            pipeline.start(name).end({"results/metrics.json": training(memory=memory)})
        assert new("run", "--pipeline", pipeline.id, user=bot).code == code


def test_a_second_run_writes_nothing_before_or_after_the_merge(new):
    new("install")
    writes = len(new.writes)
    assert new("install").code == 0
    new.mr.merge()
    assert new("install").code == 0 and len(new.writes) == writes


def test_a_dry_run_shows_all_and_writes_nothing(new):
    said = new("install", "--dry-run").said
    shown = ("suites:", "golden/train-b.json", WHEEL, ".gitlab-ci.yml", "MRBOT_TOKEN", "Developer")
    assert all(each in said for each in shown) and not new.writes


def test_a_developer_is_refused_before_anything_is_written(new):
    result = new("install", user=new.gitlab.bot)
    assert result.code == 4 and "Maintainer" in result.said and not new.writes


def test_with_no_project_tokens_it_does_the_rest(new):
    new.project.longest_token_days = 0
    result = new("install")
    assert result.code == 4 and "service account" in result.said
    assert new.mr.state == "opened" and not new.project.variables


def test_a_lower_limit_on_a_tokens_life_is_kept(new):
    new.project.longest_token_days = 100
    assert new("install").code == 0
    assert new.live[0].expires == datetime.now(UTC).date() + timedelta(90)


@pytest.mark.parametrize("write", ["commits", "merge_requests", "access_tokens", "variables"])
@pytest.mark.parametrize(("status", "after"), [(500, False), (502, True), (DROP, True)])
def test_a_failure_leaves_no_stray_token_and_the_next_run_ends_the_work(new, write, status, after):
    new.gitlab.fail(f"POST .*/{write}$", status, times=1 if after else 100, after=after)
    assert len(new.live) <= 1 if new("install").code == 0 else not new.live
    new.gitlab._hooks.clear()
    assert new("install").code == 0 and len(list(new.mr.head.line())) == 2
    assert [bot.token for bot in new.live] == [new.project.variables["MRBOT_TOKEN"].value]


def test_a_refusal_that_repeats_the_secret_is_not_printed(new):
    new.gitlab.on("POST .*/variables", lambda r: Response.of({"message": r.json["value"]}, 400))
    assert new("install").code == 4 and not new.live


def test_a_token_that_cannot_be_revoked_is_named_and_revoked_next_time(new):
    new.gitlab.fail("POST .*/variables|DELETE", 403, times=2)
    assert "may still be live" in new("install").said
    [stray] = new.live
    assert new("install").code == 0 and len(new.live) == 1 and stray not in new.live


def test_a_dead_token_is_replaced(new):
    new.project.variables["MRBOT_TOKEN"] = Variable("expired-long-ago", masked=True)
    assert new("install").code == 0
    assert new.project.variables["MRBOT_TOKEN"].value == new.live[0].token


@pytest.mark.parametrize(
    ("role", "flags", "said"),
    [(40, (True, False), "role Maintainer"), (30, (False, False), "not masked"),
     (30, (True, True), "is protected")],
)  # fmt: skip
def test_an_unsafe_variable_is_named_and_left_alone(new, role, flags, said):
    variable = Variable(new.gitlab.user("other", role=role).token, *flags)
    new.project.variables["MRBOT_TOKEN"] = variable
    for command in ("install", "doctor"):
        result = new(command)
        assert result.code == 4 and said in result.said and variable.value not in result.said
    assert not new.gitlab.seen("(POST|PUT) .*/(variables|access_tokens)")


def test_it_writes_to_no_branch_that_exists(new):
    new.project.repository.push("mrbot/install", {"mine.py": ""})
    assert new("install").code == 2 and not new.writes


def test_a_config_and_a_golden_that_exist_are_kept(make):
    new = make({".mrbot.yml": CONFIG, "golden/train-a.json": training(loss=2)})
    assert new("install").code == 0
    changed = new.mr.head.changed_since(new.mr.base)
    assert changed == [".gitlab-ci.yml", WHEEL, ".mrbot/ci/mrbot.yml", "golden/train-b.json"]


def test_only_a_job_that_passed_gives_a_golden(new):
    new.pipeline.start("train-c").end({"results/metrics.json": training(steps=[1])}, "failed")
    new.pipeline.start("train-d")
    assert "no golden: `train-" in new("install").said
    goldens = [path for path in new.mr.head.files if path.startswith("golden/")]
    assert sorted(goldens) == ["golden/train-a.json", "golden/train-b.json"]


def test_a_manual_job_is_taken_if_it_is_like_one_with_results(make):
    new = make({"golden/finetune.json": training()})
    new.pipeline.start("lint").end(None)
    for name in ("train big", "finetune", "deploy"):
        new.pipeline.start(name).end(None, "manual")
    new.pipeline.start("nightly", is_trigger=True).end(None, "manual")
    new("install")
    pipeline = new.mr.pipeline()
    pipeline.start("deploy").end(None)
    pipeline.trigger("nightly").start("train-a").end({"results/metrics.json": training()})
    for name in ("train big", "finetune"):
        pipeline.start(name).end({"results/metrics.json": training(loss=3)})
    statuses = new("run", "--pipeline", pipeline.id, "--format=json").statuses
    assert statuses == {"finetune": "fail", "train big": "no-golden", "train-a": "pass"}


def test_a_default_branch_that_runs_no_compared_job_gets_no_report(new):
    new.project.pipeline().start("lint").end(None)
    assert "gets no report" in new("install", "--pipeline", new.pipeline.id).said
    [entry] = yaml.safe_load(new.mr.head.files[".gitlab-ci.yml"])["include"]
    rules = entry["inputs"]["rules"]
    assert "$CI_DEFAULT_BRANCH" in rules[0]["if"] and rules[-1] == {"when": "always"}


def test_a_custom_ci_path_gets_the_include(make):
    new = make({"ci/main.yml": CI})
    new.project.settings["ci_config_path"] = "ci/main.yml"
    assert new("install").code == 0 and ".gitlab-ci.yml" not in new.mr.head.files
    [entry] = yaml.safe_load(new.mr.head.files["ci/main.yml"])["include"]
    assert entry == {"local": ".mrbot/ci/mrbot.yml", "inputs": {"source": f"./{WHEEL}"}}


def test_a_ci_file_in_another_project_is_left_to_the_user(new):
    new.project.settings["ci_config_path"] = "main.yml@ml/pipelines"
    result = new("install")
    assert result.code == 2 and '"project": "ml/new"' in result.said
    assert new.mr.head.files[".gitlab-ci.yml"] == CI.encode()


def test_a_first_ci_file_keeps_auto_devops(make):
    new = make({})
    new.project.settings["auto_devops_enabled"] = True
    new("install")
    entries = yaml.safe_load(new.mr.head.files[".gitlab-ci.yml"])["include"]
    assert entries[1:] == [{"template": "Auto-DevOps.gitlab-ci.yml"}]


def test_the_wheel_is_a_whole_mrbot_that_packs_itself_again(tmp_path):
    packed = wheel.packed()
    zipfile.ZipFile(io.BytesIO(packed)).extractall("site")
    [info] = (tmp_path / "site").glob("*.dist-info")
    (info / "direct_url.json").write_text('{"url": "https://me:password@git.invalid/mrbot"}')
    code = "import sys; from bot.setup import wheel; print(wheel.__file__, file=sys.stderr);"
    code += "sys.stdout.buffer.write(wheel.packed())"
    environment = os.environ | {"PYTHONPATH": "site"}
    again = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"site/bot" in again.stderr and again.stdout == packed


@pytest.mark.parametrize(("is_bot", "code"), [(True, 4), (False, 0)])
def test_doctor_wants_no_bot_above_developer(team, mrbot, is_bot, code):
    token = team.gitlab.user("other", role=40, is_bot=is_bot).token
    assert mrbot("doctor", MRBOT_TOKEN=token).code == code


@pytest.mark.parametrize(
    ("description", "cron", "code", "is_named"),
    [("mrbot-poll", "*/5 * * * *", 2, True), ("Tests", "0 * * * *", 0, True),
     ("Nightly", "0 2 * * *", 0, False)],
)  # fmt: skip
def test_doctor_names_a_frequent_schedule(team, mrbot, description, cron, code, is_named):
    team.project.pipeline("main", "schedule").schedule = description
    team.project.crons[description] = cron
    result = mrbot("doctor")
    assert (result.code, "a project of its own" in " ".join(result.out.split())) == (code, is_named)


def test_a_gitlab_before_16_11_is_too_old(new):
    new.gitlab.site.version = (16, 10)
    result = new("install")
    assert result.code == 4 and "16.11" in result.said and not new.writes


def test_a_schedule_that_compares_nothing_gets_no_report(new):
    new.project.pipeline("main", "schedule").start("pages").end(None)
    assert "a schedule gets no report" in new("install").said
    assert '== "schedule"' in new.mr.head.files[".gitlab-ci.yml"].decode()


def test_no_golden_comes_from_an_experiment(new):
    tried = new.project.pipeline("main", "web")
    tried.start("train-a").end({"results/metrics.json": training(loss=3)})
    assert f"/pipelines/{new.pipeline.id} " in new("install").said


def test_a_commit_that_somebody_else_made_is_not_proposed(new):
    repository = new.project.repository
    repository.branches["mrbot/install"] = repository.branches["main"]
    repository.push("mrbot/install", {"other.txt": "mine"}, message="ci: set up mrbot")
    assert "The branch `mrbot/install` exists" in new("install").said
