"""Globs give what a regular expression would, and end on any input."""

import random
import re

import pytest

from bot import patterns
from bot.config import Config
from bot.errors import ConfigError
from bot.limits import Limits
from tests.support import CONFIG, HEAVIER, PEAK, training

TOKENS = ["a", "b", "/", "-", "*", "**", "**/", "?", "[ab]", "[!a]", "[a, *]", "[", "{x}", "{y}"]
SLOW = "*a" * 20 + "b"


def expression(pattern, wild, placeholder):
    """The meaning of a glob, as a regular expression."""
    parts = []
    for token in re.findall(r"\*\*/|\*+|\?|\[!?[^\]\[]+\]|\{[A-Za-z_]\w*\}|.", pattern):
        if token == "**/" and wild != ".":
            parts.append("(?:.*/)?")
        elif token.startswith("*"):
            parts.append((wild if token == "*" else ".") + "*" + "/" * token.endswith("/"))
        elif token == "?":
            parts.append(wild)
        elif len(token) > 2 and token[0] == "[":
            literal = rf"\[{expression(token[1:-1], wild, placeholder)}\]"
            is_set = re.fullmatch(r"!?[\w.-]+", token[1:-1])
            parts.append(f"(?:{literal}|{token.replace('!', '^')})" if is_set else literal)
        elif len(token) > 2 and token[0] == "{":
            parts.append(placeholder(token[1:-1]))
        else:
            parts.append(re.escape(token))
    return "".join(parts)


def groups(inside):
    seen = set()

    def group(name):
        text = f"(?P={name})" if name in seen else f"(?P<{name}>{inside})"
        seen.add(name)
        return text

    return group


def cases(count):
    """Globs, each with names that match it or nearly do."""
    chance = random.Random(0)

    def instance(token):
        if token in "ab/-" or chance.random() < 0.1:
            return token
        return "".join(chance.choices("aaab/\n", k=chance.choice([0, 1, 1, 1, 2, 3])))

    for _ in range(count):
        tokens = chance.choices(TOKENS, k=chance.randint(0, 6))
        yield "".join(tokens), ["".join(map(instance, tokens)) for _ in range(8)]


@pytest.fixture
def _little_time(monkeypatch):
    monkeypatch.setattr(patterns, "MATCH_SECONDS", 0.05)


def captures(fit):
    return fit and list(fit.groupdict().items())


def test_a_job_glob_captures_what_its_expression_would():
    for glob, names in cases(1500):
        regex = re.compile(expression(glob, ".", groups(".+?")), re.DOTALL)
        for name in names:
            fit = regex.fullmatch(name)
            assert patterns.capture([glob], name) == (fit and fit.groupdict()), (glob, name)


def test_a_path_glob_captures_what_its_expression_would():
    for glob, names in cases(1500):
        regex = re.compile(expression(glob.strip("/"), "[^/]", groups("[^/]+")), re.DOTALL)
        ours = patterns.path_glob(glob, {})
        for name in names:
            assert captures(ours.fullmatch(name)) == captures(regex.fullmatch(name)), (glob, name)


@pytest.mark.parametrize(
    ("golden", "path", "is_golden"),
    [
        ("g/{job}.json", "g/train-a.json", True),
        ("g/{job}.json", "g/train-a 1/2.json", True),
        ("g/{job}.json", "g/train-a/2.json", False),
        ("g/{job}.json", "g/eval.json", False),
        ("g/{slug}.json", "g/train-gpt2-0a1b2c.json", True),
        ("g/{slug}.json", "g/one-job-0a1b2c.json", True),
        ("g/{slug}.json", "g/one-job-0a1b2.json", False),
    ],
)
def test_which_paths_a_suite_calls_golden(golden, path, is_golden):
    text = f'suites: [{{jobs: ["train-*", one job], artifact: m, golden: "{golden}"}}]'
    assert bool(Config.parse(text.encode(), "c", Limits()).suites_of(path)) == is_golden


def test_many_wildcards_end_on_a_long_name():
    name = "b" + "a" * 250
    assert not patterns.matches(SLOW, name)
    assert patterns.capture([f"{SLOW}{{rest}}"], f"{name}bc") == {"rest": "c"}
    assert not patterns.path_glob("**/a/" * 20 + "b", {}).fullmatch("b/" + "a/" * 64)


@pytest.mark.usefixtures("_little_time")
@pytest.mark.parametrize(
    ("glob", "name"),
    [("{a}{b}{c}{d}{e}{f}" * 2, "a" * 201), (SLOW, "b" + "a" * 50_000)],
    ids=["captures", "wildcards"],
)
def test_a_slow_match_meets_a_limit(glob, name):
    with pytest.raises(ConfigError, match=r"limit of 0\.05 s"):
        patterns.capture([glob], name)


def test_slow_globs_all_over_a_config_cost_nobody_a_comment(team):
    config = f"""
suites: [{{jobs: "*", exclude: "{SLOW}", artifact: "{SLOW}", golden: "{"{job}a" * 20}b"}}]
metrics: {{"{SLOW}": {{rtol: 0}}}}
"""
    name = "b" + "a" * 90
    other = team.project.open({".mrbot.yml": config, name: training()})
    other.pipeline().start(name).end({name: training()})
    team.pipeline(HEAVIER)
    team.poll()
    assert PEAK in team.comment and "Nothing in the job" in team.comments(other)[0].body


def test_a_job_glob_past_its_limit_is_named_in_its_own_comment(team):
    config = CONFIG.replace("train-*", "{a}{b}{c}{d}{e}{f}" * 2)
    other = team.project.open({".mrbot.yml": config})
    team.pipeline({"a" * 201: training()}, mr=other)
    team.pipeline(HEAVIER)
    team.poll()
    assert PEAK in team.comment and "limit of 1 s" in team.comments(other)[0].body
