"""A signal of speed rests on the other jobs, so a few jobs are never judged without the rest."""

from collections.abc import Sequence

from bot.errors import GitLabError
from bot.judge.check import conclude_all
from bot.model import Check
from bot.pipelines.results import Result, read_results
from bot.pipelines.select import Selection


def beside_peers(
    checks: Sequence[Check], results: Sequence[Result], whole: Selection
) -> list[Check]:
    """Conclude the checks of `results` again, among all jobs, if a rule gates on such a signal."""
    rules = (metric.rule for check in checks for metric in check.metrics)
    if not any(rule.gate_signal and rule.traits.is_speed for rule in rules):
        return list(checks)
    own = {result.job.id for result in results}
    others = [each for each in whole.ran if each.job.has_result and each.job.id not in own]
    peers = [result for of_job in read_results(others) for result in of_job]
    if any(result.transient for result in peers):
        raise GitLabError(f"Pipeline {whole.newest.pipeline.id} could not be read in full.")
    evidence = (each for result in (*peers, *results) for each in result.evidence)
    together = {check.name: check for check in conclude_all(evidence).checks}
    return [together.get(check.name, check) for check in checks]
