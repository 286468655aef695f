"""The include goes into every form of CI file, and the rest stays."""

import pytest
import yaml

from bot.errors import ConfigError
from bot.setup import include

ENTRY = {"local": ".mrbot/ci/mrbot.yml", "inputs": {"source": "./m.whl"}}
JOB = "train:\n  script: [python train.py]  # größer\n"
A, PROJECT = {"local": "a.yml"}, {"project": "x/y", "file": ["a.yml", "b.yml"]}
KEPT_WHOLE = [
    ("", []),
    ("# Only a comment", []),
    (JOB, []),
    ("# Licence é\n\n# The job\n" + JOB, []),
    ("---\n" + JOB + "...\n", []),
    ("  train:\n    script: |\n      a", []),
    ("spec:\n  inputs:\n    a: {default: b}\n---\n" + JOB, []),
    ("spec:\n  include: [{local: i.yml}]\n---\ninclude:\n  - a.yml\n" + JOB, ["a.yml"]),
    ("include:\n" + JOB, []),
    (JOB + "include:", []),
    ("include:  # ours\n  # first\n  - local: a.yml\n\n  - b.yml\n" + JOB, [A, "b.yml"]),
    (JOB + "'include':\n- local: a.yml", [A]),
    (JOB + "include:\n    -\n      local: a.yml\n", [A]),
    ("include: &all\n  - a.yml\n" + JOB, ["a.yml"]),
    ("train:\n  trigger:\n    include: child.yml\n", []),
]
REWRAPPED = [
    ("include: a.yml  # why\n" + JOB, ["a.yml"]),
    (JOB + "include: 'a.yml'", ["a.yml"]),
    ("include:\n  a.yml\n" + JOB, ["a.yml"]),
    ("include: >-\n  a.yml\n" + JOB, ["a.yml"]),
    ("include:\n  local: a.yml\n# The job\n" + JOB, [A]),
    ("include:\n  project: x/y  # why\n  file:\n  - a.yml\n  - b.yml\n\n" + JOB, [PROJECT]),
    ("include:\n    project: x/y\n    file: [a.yml, b.yml]\n" + JOB, [PROJECT]),
    ("include:\n project: x/y\n file: [a.yml, b.yml]\n" + JOB, [PROJECT]),
    ("include: {local: a.yml}\n" + JOB, [A]),
    ("include: [a.yml, {local: a.yml}]\n" + JOB, ["a.yml", A]),
    ("include: [\n  a.yml,  # why\n]\n" + JOB, ["a.yml"]),
    ("include: []\n" + JOB, []),
    (".a: &a {local: a.yml}\ninclude: *a\n" + JOB, [A]),
    ('{"train": {"script": "a"}}', []),
    ('{"include": "a.yml", "train": {"script": "a"}}', ["a.yml"]),
]


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
@pytest.mark.parametrize(("text", "earlier"), KEPT_WHOLE + REWRAPPED)
def test_only_the_include_changes(text, earlier, start, newline):
    data = (start + text.replace("\n", newline)).encode()
    edited = include.added(data, ENTRY)
    *header, jobs = list(yaml.safe_load_all(data)) or [None]
    expected = (jobs or {}) | {"include": [ENTRY, *earlier]}
    assert list(yaml.safe_load_all(edited)) == [*header, expected]
    assert include.has_mrbot(edited) and not include.has_mrbot(data)
    assert edited.startswith(start.encode()) and edited.count(b"#") == data.count(b"#")
    if "\n" in text:
        assert edited.count(b"\n") == edited.count(newline.encode())
    if (text, earlier) in KEPT_WHOLE:
        lines = iter(edited.decode("utf-8-sig").splitlines())
        assert all(line in lines for line in text.splitlines())


def test_what_only_gitlab_reads_is_no_obstacle():
    text = b"a: &x {b: 1}\t\nc: &x {script: !reference [.d, script]}\n"
    assert include.added(text, ENTRY).endswith(b"\n\n" + text)


def test_a_comment_stays_with_its_key():
    edited = include.added(b"# Licence\n\n# The job\n" + JOB.encode(), ENTRY).decode()
    assert edited.startswith("# Licence\n\ninclude:\n") and edited.endswith("\n# The job\n" + JOB)


@pytest.mark.parametrize(
    "data",
    [
        b"a: [",
        b"- a",
        b"a: \xff",
        b".a: &a {include: a.yml}\n<<: *a\n",
        b".a: &a [a.yml]\ninclude: *a\n",
        b"include: !reference [.a, b]\n",
    ],
)
def test_what_it_cannot_be_sure_of_is_refused(data):
    with pytest.raises(ConfigError):
        include.added(data, ENTRY)
