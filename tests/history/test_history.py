"""`mrbot history` on a folder of many goldens."""

import subprocess
from pathlib import Path

import pytest

from bot.history.repository import Repository


def git(*arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *who, *arguments], check=True, capture_output=True)


def commit(subject, files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Path(name).unlink()
        else:
            Path(name).write_text(text)
    git("add", ".")
    git("commit", "-m", subject)


def golden(loss):
    return "step,loss\n" + "".join(f"{step},{loss}\n" for step in range(1, 9))


def subjects(folder, within="."):
    repository = Repository(Path(folder))
    commits = repository.commits(repository.tracked(within), within)
    return {name: [each.subject for each in own] for name, own in commits.items()}


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    git("init", "-b", "main")


def test_a_file_is_followed_through_renames_in_and_out_of_the_folder():
    commit("Add", {"old/a.csv": golden(1), "golden/b.csv": golden(2.222)})
    commit("Move in", {"old/a.csv": None, "golden/a.csv": golden(1)})
    commit("Rename", {"golden/a.csv": None, "golden/:c \u00e9.csv": golden(1)})
    commit("Refresh", {"golden/b.csv": golden(3.333)})
    renamed = {":c \u00e9.csv": ["Add", "Move in", "Rename"]}
    assert subjects("golden") == renamed | {"b.csv": ["Add", "Refresh"]}
    assert subjects("golden", ":c \u00e9.csv") == renamed


def test_a_copy_starts_its_own_history_but_a_file_that_was_split_does_not():
    commit("Add", {"a.csv": golden(1)})
    commit("Copy", {"b.csv": golden(1)})
    commit("Split", {"a.csv": None, "c.csv": golden(1), "d.csv": golden(1)})
    assert subjects(".") == {
        "b.csv": ["Copy"],
        "c.csv": ["Add", "Split"],
        "d.csv": ["Add", "Split"],
    }


def test_a_merge_is_one_change():
    commit("Add", {"a.csv": golden(1)})
    git("checkout", "-b", "topic")
    commit("Try", {"a.csv": golden(2)})
    commit("Try again", {"a.csv": golden(3)})
    git("checkout", "main")
    git("merge", "--no-ff", "-m", "Merge", "topic")
    assert subjects(".") == {"a.csv": ["Add", "Merge"]}


@pytest.fixture
def forty_goldens():
    commit("Add", {f"golden/{index}.csv": golden(100) for index in range(40)})
    commit("Refresh", {f"golden/{index}.csv": golden(101 + index) for index in range(40)})


def test_many_files_get_a_summary_with_the_largest_change_first(mrbot, forty_goldens):
    lines = mrbot("history", "golden").out.splitlines()
    assert lines[0].startswith("40 files, 80 versions")
    assert lines[1] == "40 of 40 metrics differ from their first version."
    assert lines[4].split()[:6] == ["golden/39.csv", "loss", "100", "→", "140", "+40.0%"]
    assert len(lines) < 40


def test_full_shows_every_file(mrbot, forty_goldens):
    assert mrbot("history", "golden", "--full").out.count(".csv: 2 versions") == 40


@pytest.mark.parametrize(
    "origin",
    [
        "https://gitlab-ci-token:made-up@gitlab.example.com/ml/models.git",
        "git@gitlab.example.com:ml/models.git",
        "ssh://git@gitlab.example.com:2222/ml/models",
    ],
)
def test_the_page_links_each_commit_and_holds_no_token(mrbot, origin):
    git("remote", "add", "origin", origin)
    commit("Add", {"a.csv": golden(100)})
    commit("<b>Refresh</b>", {"a.csv": golden(120)})
    assert mrbot("history", "a.csv", "--output", "out").code == 0
    page = Path("out/history.html").read_text()
    for each in Repository(Path()).commits(["a.csv"], ".")["a.csv"]:
        assert f'href="https://gitlab.example.com/ml/models/-/commit/{each.sha}"' in page
    assert "loss +20.0%" in page and page.count("<circle") == 2
    assert "made-up" not in page and "<b>" not in page
