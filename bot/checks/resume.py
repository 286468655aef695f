"""A job's second run, resumed from a checkpoint, against its first."""

from collections.abc import Callable
from dataclasses import replace

from bot import secrets
from bot.checks.comparison import wanted
from bot.compare import Evidence, Subject, compare_resumed
from bot.config import Settings
from bot.errors import ReadError
from bot.limits import Limits
from bot.model import Run
from bot.model.rules import Layer
from bot.readers import ReadOptions

NO_SECOND_RUN = (
    "There is no second run. It is looked for as `_2nd.json` beside the results, as folders"
    " `run_1` and `run_2` of event files, and as two event files in one folder."
)
# With no golden to name them, these are compared beside whatever the rules name.
_ALWAYS_RESUMED: Layer = {"*loss": {}, "mem-allocated-bytes": {}, "mem-max-allocated-bytes": {}}


def compare_resume(
    first: Subject,
    read_both: Callable[[ReadOptions], tuple[Run, Run] | None],
    settings: Settings,
    limits: Limits,
) -> Evidence:
    subject = Subject(f"{first.name} (resume)", first.job, url=first.url)
    rules = replace(settings.rules, preset=(*settings.rules.preset, _ALWAYS_RESUMED))
    options = ReadOptions(settings.format, settings.keys, (), wanted(rules), limits)
    try:
        both = read_both(options)
    except ReadError as error:
        return Evidence(subject, error=str(error))
    if both is None:
        return Evidence(subject, error=NO_SECOND_RUN)
    evidence = compare_resumed(subject, *both, rules)
    evidence.rules = settings.rules  # nobody wrote the others
    evidence.settings = secrets.hide_values(settings.of_test)
    evidence.why_no_refresh = "a resume check has no golden"
    return evidence
