"""A project's access tokens and CI/CD variables, which take the role Maintainer."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

from gitlab.v4.objects import Project as ProjectApi

from bot.errors import GitLabError, NotFound
from bot.gitlab.connection import reads_answer

DEVELOPER = 30


@dataclass(frozen=True, slots=True)
class Variable:
    value: str | None = field(repr=False)  # None if it is hidden
    masked: bool
    protected: bool


@dataclass(frozen=True, slots=True)
class NewToken:
    id: int
    secret: str = field(repr=False)  # GitLab tells it once
    expires: date


class CiSettings:
    def __init__(self, api: ProjectApi) -> None:
        self._tokens, self._variables = api.access_tokens, api.variables

    @reads_answer
    def live_tokens(self, name: str) -> list[int]:
        """Without the right to list them, GitLab answers 401 (api/resource_access_tokens.rb)."""
        try:
            tokens = [token.asdict() for token in self._tokens.list(iterator=True)]
        except GitLabError as error:
            if error.status not in (401, 403, 404):
                raise
            return []
        return [token["id"] for token in tokens if token["name"] == name and token["active"]]

    @reads_answer
    def create_token(self, name: str, expires: date) -> NewToken:
        """Left out, the role would be Maintainer."""
        wanted = {
            "name": name,
            "scopes": ["api"],
            "access_level": DEVELOPER,
            "expires_at": expires.isoformat(),
        }
        made = self._tokens.create(wanted)
        return NewToken(made.id, made.token, expires)

    def revoke_token(self, token_id: int) -> None:
        with suppress(NotFound):  # the first answer may have been lost
            self._tokens.delete(token_id)

    @reads_answer
    def variable(self, key: str) -> Variable | None:
        """One that is limited to an environment does not reach mrbot's jobs."""
        for each in self._variables.list(iterator=True):
            if each.key == key and each.environment_scope == "*":
                return Variable(each.value, each.masked, each.protected)
        return None

    @reads_answer
    def store_variable(self, key: str, value: str, *, replace: bool) -> Variable:
        """It is not protected, since a merge request's pipeline would not get it."""
        wanted = {"value": value, "masked": True, "protected": False}
        if replace:
            self._variables.update(key, wanted)
        else:
            self._variables.create({"key": key, **wanted})
        return Variable(value, masked=True, protected=False)
