"""What a second report does to the comment."""

from tests.support import HEAVIER, SAME


def test_a_new_report_replaces_the_text(team):
    team.run(team.pipeline(SAME))
    newer = team.pipeline(SAME)
    team.run(newer)
    assert f"pipelines/{newer.id}" in team.comment


def test_a_plot_of_the_same_numbers_is_uploaded_once(team):
    team.run(team.pipeline(HEAVIER))
    team.run(team.pipeline(HEAVIER))
    assert len(team.gitlab.seen("POST .*/uploads")) == 1
