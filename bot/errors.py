"""What can go wrong. A message says what, where and how to fix it."""

import errno

_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class MrbotError(Exception):
    exit_code = 2


class UsageError(MrbotError):
    """Wrong arguments or settings, or a path that cannot be read."""


class ConfigError(MrbotError):
    """A config that cannot be used."""


class OverLimit(MrbotError):
    """Work that has used up its time."""

    exit_code = 3


class ReadError(MrbotError):
    """A file whose metrics cannot be read."""

    exit_code = 3


class NoMetrics(ReadError):
    """A file that is not a metrics file at all, as opposed to a damaged one."""


class Refusal(MrbotError):
    """A refresh that must not go ahead."""

    exit_code = 1


class GitLabError(MrbotError):
    """GitLab could not be reached (`status` is 0), or said no."""

    exit_code = 4

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status

    @property
    def transient(self) -> bool:
        """Tell whether asking again later may work."""
        return self.status in (0, 408, 409, 429) or self.status >= 500


class NotFound(GitLabError):
    """There is no such thing, or the token may not know of it."""


class Forbidden(GitLabError):
    """The token's user lacks the role."""


class TokenError(GitLabError):
    """The token is missing, expired or lacks the scope."""


class NoRoom(GitLabError):
    """A download cannot be stored. Like any that fails, it is tried again at the next visit."""


class OverBudget(GitLabError):
    """A look-up has had the requests that it may make."""


def shortage(error: BaseException) -> str | None:
    """Say what the machine ran out of, if that is the error. It is then no bug in mrbot."""
    if isinstance(error, MemoryError):
        return "The machine that runs mrbot ran out of memory."
    if isinstance(error, OSError) and error.errno in _SHORTAGES:
        where = f" (`{error.filename}`)" if error.filename else ""
        return f"The machine that runs mrbot ran out of room: {error.strerror}{where}."
    return None


def is_transient(error: BaseException) -> bool:
    return isinstance(error, GitLabError) and error.transient


def is_worth_another_look_up(error: BaseException) -> bool:
    """A look-up that used its budget would use it again."""
    return is_transient(error) and not isinstance(error, OverBudget)
