"""The manual's rule that skips the tests for the bot's push, as gitlab-ci-local reads it."""

import pytest

from tests.project.test_component import ci, example, listed  # noqa: F401

BRANCH = {
    "GITLAB_USER_LOGIN": "project_42_bot_1a2b3c",
    "CI_PIPELINE_SOURCE": "push",
    "CI_COMMIT_REF_NAME": "feature",
    "CI_DEFAULT_BRANCH": "main",
}
MERGED = {
    "CI_PIPELINE_SOURCE": "merge_request_event",
    "CI_MERGE_REQUEST_EVENT_TYPE": "merged_result",
}


@pytest.mark.parametrize(
    ("variables", "runs"),
    [
        ({}, False),
        (MERGED, False),
        ({"GITLAB_USER_LOGIN": "developer"}, True),
        ({"CI_COMMIT_REF_NAME": "main"}, True),
        ({"CI_PIPELINE_SOURCE": "schedule"}, True),
        (MERGED | {"CI_MERGE_REQUEST_EVENT_TYPE": "merge_train"}, True),
        (MERGED | {"CI_COMMIT_REF_NAME": "mrbot/refresh-104"}, True),
    ],
)
def test_only_the_bots_push_to_a_merge_request_skips_the_tests(ci, variables, runs):  # noqa: F811
    config = example(".not-for-a-refresh") + "  script: 'true'\nlint: {script: 'true'}\n"
    jobs = listed(ci(config, "--list-csv", **BRANCH | variables))
    assert set(jobs) == ({"lint", "train-large"} if runs else {"lint"})
