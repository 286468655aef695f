"""For `mrbot install`, give the bot a token of its own, and store it for the CI jobs."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from bot.errors import GitLabError, TokenError
from bot.gitlab import Project
from bot.gitlab.ci_settings import NewToken, Variable
from bot.setup import doctor
from bot.setup.doctor import VARIABLE, Diagnosis

NAME = "mrbot-ci"  # a token of this name is taken to be used by the variable alone
_LIFETIMES = (364, 90, 30)  # days; an administrator may have lowered the limit of a year
_WANTED = "the role Developer and the scope api"
_BY_HAND = (
    "Make a service account under the top-level group's Settings > Service accounts, and add it"
    " to this project with the role Developer. Give it a token with the scope api, and store that"
    f" under Settings > CI/CD > Variables as {VARIABLE}, masked and not protected. Do not store"
    " your own token: every Developer could read it."
)


def provide(project: Project, stored: Variable | None, *, dry_run: bool) -> Iterator[Diagnosis]:
    """A variable that is there is replaced only if GitLab refuses its token."""
    if stored and not _is_refused(project, stored):
        yield Diagnosis(f"The variable {VARIABLE} is there, and is left as it is.")
        yield from doctor.examine_variable(project, stored)
        return
    where = f"the masked variable {VARIABLE}"
    if stored:
        where += ", in place of a token that GitLab refuses"
    if project.ci_settings.live_tokens(NAME):
        verb = "It would revoke" if dry_run else "It revokes"
        yield Diagnosis(f"{verb} the earlier token `{NAME}`, which no variable holds.", remark=True)
    if dry_run:
        yield Diagnosis(
            f"It would make the token `{NAME}` with {_WANTED}, and store it as {where}."
        )
        return
    _revoke(project, None)
    token = None
    try:
        token = _make(project)
        _store(project, token.secret, replace=stored is not None)
    except _NoTokens as error:
        yield Diagnosis(f"The bot has no token yet. {error} {_BY_HAND}", error.exit_code)
        return
    except BaseException:
        _revoke(project, token)
        raise
    yield Diagnosis(
        f"The token `{NAME}` has {_WANTED}, and is stored as {where}."
        f" It expires on {token.expires}."
    )


class _NoTokens(GitLabError):
    """The plan or the group allows no project access tokens."""


def _is_refused(project: Project, stored: Variable) -> bool:
    try:
        if as_bot := doctor.as_holder_of(project, stored):
            as_bot.connection.log_in()
    except TokenError as error:
        return error.status == 401
    return False


def _make(project: Project) -> NewToken:
    for days in _LIFETIMES:
        try:
            return project.ci_settings.create_token(
                NAME, datetime.now(UTC).date() + timedelta(days)
            )
        except GitLabError as error:
            if error.status not in (400, 403, 404):
                raise
            refusal = error
            if "expir" not in str(error).lower():
                break
    raise _NoTokens(str(refusal))


def _store(project: Project, secret: str, *, replace: bool) -> None:
    settings = project.ci_settings

    def stored() -> Variable | None:
        variable = settings.variable(VARIABLE)
        return variable if variable and variable.value == secret else None

    try:
        project.connection.write_once(
            stored, lambda: settings.store_variable(VARIABLE, secret, replace=replace)
        )
    except GitLabError as error:
        said = str(error).replace(secret, "…")
        raise GitLabError(f"{VARIABLE} could not be stored. {said}", error.status) from None


def _revoke(project: Project, token: NewToken | None) -> None:
    """After a lost answer there may be a token that only the list shows."""
    try:
        for token_id in [token.id] if token else project.ci_settings.live_tokens(NAME):
            project.ci_settings.revoke_token(token_id)
    except GitLabError as error:
        raise GitLabError(
            f"A token `{NAME}` that nothing uses may still be live. Run `mrbot install` again, or"
            f" revoke it under Settings > Access tokens. {error}"
        ) from None
