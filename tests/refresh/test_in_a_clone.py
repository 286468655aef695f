"""What people run in their own clone: the patch, `--local`, and the commands for a conflict."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from bot.refresh.patch import difference
from tests.support import HEAVIER, SAME, Rendered, git, training, write
from tests.visits.test_head import GATED, B, idle_requests, shown, state

A_GOLDEN = "golden/train-a.json"
REFRESHED = {A_GOLDEN: HEAVIER["train-a"]}


@pytest.fixture
def team(make_team):
    return make_team({".mrbot.yml": GATED})


def committed(folder, files):
    for path in [path for path, data in files.items() if data is None]:
        Path(folder, path).unlink()
    write(folder, {path: data for path, data in files.items() if data is not None})
    git("init", "--initial-branch=main", cwd=folder)
    git("add", ".", cwd=folder)
    git("commit", "--allow-empty", "-m", "Change some files", cwd=folder)
    return git("rev-parse", "HEAD", cwd=folder)


def goldens_in(folder):
    return {f"golden/{path.name}": path.read_bytes() for path in Path(folder, "golden").iterdir()}


@pytest.mark.parametrize("path", ["g.json", 'a b/größe "1": [x].csv'])
@pytest.mark.parametrize("old", [None, b"", b"a\r\nb\r\n", b"a\nb", "a\nb\n".encode("utf-16")])
def test_git_applies_a_difference(path, old):
    committed(".", {"other": ""} | ({} if old is None else {path: old}))
    new = b"c\r\n\x00\x0c\rd"
    Path("p").write_bytes(difference(path, old, new))
    git("apply", "p")
    assert Path(path).read_bytes() == new


def test_the_patch_is_what_the_bare_command_commits(team):
    committed("clone", team.mr.head.files)
    runs = {"train-b": training(loss=float("nan")), "train-new": training()}
    team.run(team.pipeline(HEAVIER | runs), "--output", "out")
    git("apply", "../out/refresh.patch", cwd="clone")
    team.say("/refresh-golden")
    team.poll()
    goldens = {p: data for p, data in team.mr.head.files.items() if p.startswith("golden/")}
    assert goldens_in("clone") == goldens and len(goldens) == 3
    team.run(team.pipeline(HEAVIER | B), "--output", "out")
    assert not Path("out/refresh.patch").exists()


def from_a_fork(team):
    team.mr = team.project.open(source=team.gitlab.fork(team.project, "someone/models"))
    return team.pipeline(HEAVIER | B)


def test_a_forks_report_links_to_the_jobs_patch(team):
    team.run(from_a_fork(team), "--output", "out", CI_JOB_URL="https://ci.example/jobs/1")
    assert "https://ci.example/jobs/1/artifacts/raw/out/refresh.patch" in team.comment
    assert "git apply refresh.patch" in shown(team)


def test_a_poller_uploads_a_forks_patch(team):
    from_a_fork(team)
    team.poll()
    [(path, patch)] = team.project.uploads.items()
    committed(".", team.mr.head.files)
    write(".", {Path(path).name: patch})
    git(*re.search(r"git (apply \S+)", shown(team))[1].split())
    assert path in team.comment and Path(A_GOLDEN).read_text() == HEAVIER["train-a"]


def test_a_forks_author_is_not_sent_to_a_developer(team):
    from_a_fork(team)
    note = team.say("/refresh-golden", team.gitlab.user("stranger", role=0))
    team.poll()
    [reply] = team.replies(note)
    assert "git apply" in reply and "--local" in reply and "Ask someone" not in reply


@pytest.mark.parametrize(("since", "code"), [({"golden/train-b.json": "{}"}, 0), ({"a.py": ""}, 1)])
def test_a_local_refresh_takes_a_pipeline_if_only_goldens_changed_since(team, mrbot, since, code):
    repository = team.project.repository
    head = replace(team.mr.head, sha=committed(".", team.mr.head.files))
    repository.commits[head.sha] = repository.branches[team.mr.branch] = head
    pipeline = team.pipeline(HEAVIER | B)
    committed(".", since)
    assert mrbot("refresh", "--local", "--pipeline", pipeline.id).code == code
    assert Path(A_GOLDEN).read_text() == (SAME if code else HEAVIER)["train-a"]


@pytest.mark.parametrize(
    ("on_main", "conflicts"),
    [
        ({A_GOLDEN: training(loss=2)}, [A_GOLDEN]),
        ({A_GOLDEN: None}, [A_GOLDEN]),
        (REFRESHED, []),
        ({"golden/train-b.json": training(loss=2), "train.py": "other"}, []),
    ],
)
def test_the_next_visit_says_that_the_target_changed_the_same_golden(team, on_main, conflicts):
    team.mr.push(REFRESHED)
    pipeline = team.pipeline(HEAVIER | B)
    team.poll()
    assert state(pipeline) == "success" and idle_requests(team) <= 3
    team.project.repository.push("main", on_main)
    team.poll()
    assert state(pipeline) == ("failed" if conflicts else "success")
    assert ("git merge" in shown(team)) == bool(conflicts) and idle_requests(team) <= 3
    result = team.run(pipeline)
    assert (result.code, result.report["conflicts"]) == (3 if conflicts else 0, conflicts)


@pytest.mark.parametrize("theirs", [training(loss=2), None], ids=["edited", "deleted"])
def test_the_commands_resolve_a_conflict(team, theirs):
    committed("server", team.project.repository.branches["main"].files)
    git("switch", "-c", team.mr.branch, cwd="server")
    committed("server", {"train.py": "mine"})
    git("clone", "server", "clone")
    committed("server", REFRESHED)
    git("switch", "main", cwd="server")
    committed("server", {A_GOLDEN: theirs, "other.py": ""})
    team.mr.push(REFRESHED)
    team.project.repository.push("main", {A_GOLDEN: theirs})
    team.run(team.pipeline(HEAVIER | B))
    git("config", "user.name", "Test", cwd="clone")
    git("config", "user.email", "test@example.invalid", cwd="clone")
    commands = re.findall("(?m)^git .*", Rendered(team.comment).text)
    subprocess.run(["sh", "-ec", "\n".join(commands)], cwd="clone", check=True, capture_output=True)
    assert git("diff", "--name-only", "main", team.mr.branch, cwd="server") == "train.py"
    git("merge", "--ff-only", team.mr.branch, cwd="server")


def test_conflict_markers_in_a_golden_are_called_that(compare):
    golden = f"<<<<<<< HEAD\n{training()}\n=======\n{training(loss=2)}\n>>>>>>> main\n"
    result = compare(golden, training())
    assert result.code != 0 and "conflict markers" in result.out + result.err
