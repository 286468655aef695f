"""The schedule that runs `mrbot poll` makes a pipeline on main every few minutes."""

import pytest

from tests.support import CONFIG, Rendered, training


@pytest.mark.parametrize("version", [(16, 11), (18, 4)])
def test_its_pipelines_hide_no_nightly(make_team, gitlab, version):
    gitlab.site.version = version
    team = make_team({".mrbot.yml": CONFIG + "watch: {branches: [main]}\ncomment: {plots: false}"})
    nightlies = []
    for loss in [1] * 11 + [1.08]:
        nightlies.append(team.on_main({"train-a": training(loss=loss)}, "schedule"))
        nightlies[-1].schedule = "Nightly"
    for _ in range(110):
        team.on_main({"mrbot-poll": ""}, "schedule").schedule = "mrbot-poll"
    team.pipeline({"train-a": training(loss=1.08)})
    team.poll()
    assert f"fails the same way since pipeline {nightlies[-1].id}." in Rendered(team.comment).text
    [issue] = team.project.issues.values()
    assert f"last good run was in pipeline {nightlies[-2].id}" in Rendered(issue.description).text
