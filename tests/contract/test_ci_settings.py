"""The facts about tokens and variables that `mrbot install` relies on."""

import secrets
from datetime import UTC, datetime, timedelta

import pytest

from bot.errors import Forbidden, GitLabError, TokenError
from bot.gitlab import Project
from bot.gitlab.ci_settings import Variable


@pytest.fixture
def name():
    return f"MRBOT_CONTRACT_{secrets.token_hex(4)}"


@pytest.fixture
def maintained(server):
    if not server.maintainers_token:
        pytest.skip("Set MRBOT_LIVE_MAINTAINER_TOKEN to a Maintainer's personal token.")
    connection = server.project.connection.with_token(server.maintainers_token, "the token")
    return Project(connection, server.project.id)


@pytest.fixture
def token(maintained, name):
    made = maintained.ci_settings.create_token(name, datetime.now(UTC).date() + timedelta(2))
    yield made
    for token_id in maintained.ci_settings.live_tokens(name):
        maintained.ci_settings.revoke_token(token_id)


@pytest.fixture
def as_bot(maintained, token):
    return Project(maintained.connection.with_token(token.secret, "the token"), maintained.id)


def test_a_new_token_is_a_bot_and_a_developer(as_bot, token):
    me = as_bot.connection.me
    assert me.is_bot and as_bot.role(me.id) == 30
    assert as_bot.connection.token().expires == token.expires


def test_a_developer_sees_no_tokens_or_variables_and_makes_no_token(as_bot, token, name):
    assert as_bot.ci_settings.live_tokens(name) == []
    with pytest.raises(Forbidden):
        as_bot.ci_settings.variable(name)
    with pytest.raises(GitLabError) as refusal:
        as_bot.ci_settings.create_token(name, token.expires)
    assert refusal.value.status == 400


def test_a_revoked_token_is_refused_and_not_live(maintained, as_bot, token, name):
    assert maintained.ci_settings.live_tokens(name) == [token.id]
    maintained.ci_settings.revoke_token(token.id)
    assert maintained.ci_settings.live_tokens(name) == []
    with pytest.raises(TokenError):
        as_bot.connection.log_in()


def test_a_token_can_be_masked_and_a_key_is_taken_once(maintained, token, name):
    settings = maintained.ci_settings
    settings.store_variable(name, "the-first-value", replace=False)
    try:
        with pytest.raises(GitLabError) as refusal:
            settings.store_variable(name, token.secret, replace=False)
        assert refusal.value.status == 400
        settings.store_variable(name, token.secret, replace=True)
        assert settings.variable(name) == Variable(token.secret, masked=True, protected=False)
    finally:
        maintained._api.variables.delete(name)
