"""`refresh.patch`: what the bare command would commit, for `git apply`. It takes no token."""

import re
from dataclasses import replace

from bot.errors import GitLabError
from bot.pipelines.facts import Facts, read
from bot.pipelines.goldens import goldens_of
from bot.refresh.commit import keep_what_may_be_written
from bot.refresh.plan import plan_refresh
from bot.refresh.prepare import Refresh, neighbours_of
from bot.refresh.syntax import Request

NAME = "refresh.patch"
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


def patch_of(facts: Facts) -> bytes:
    """It is empty if the command would be refused, or change nothing.

    A report holds no numbers, so the jobs whose goldens would change are read again.
    """
    report, selection, config = facts.report, facts.selection, facts.selection.config
    offered = {check.golden for check in report.checks if check.refreshable}
    if config is None or report.pending or not offered:
        return b""
    # A first golden takes its style from the nearest of all the others.
    has_firsts = any(check.status == "no-golden" for check in report.checks)
    jobs = {r.job.id for r in facts.results if has_firsts or r.match.golden in offered}
    results = read(selection.only(lambda each: each.job.id in jobs), keeps_numbers=lambda _: True)
    if lost := next((result for result in results if result.transient), None):
        raise GitLabError(lost.evidence[0].error or "")
    comparisons = [result.comparison for result in results if result.comparison]
    goldens = goldens_of(selection.newest, config)
    neighbours = neighbours_of(selection, goldens, comparisons)
    wanted = [each for each in comparisons if each.subject.golden in offered]
    plan = plan_refresh(report.checks, wanted, Request(), neighbours)
    refresh = Refresh(replace(facts, results=results), Request(), plan, config, goldens)
    keep_what_may_be_written(refresh, selection.newest.project, None, selection.commit)
    tested = {path: refresh.results_for(path)[0].golden_file for path in plan.files}
    return b"".join(
        difference(path, old.data if old else None, plan.files[path])
        for path, old in sorted(tested.items())
    )


def difference(path: str, old: bytes | None, new: bytes) -> bytes:
    """It replaces every line, so it applies only to the very version that was compared."""
    before, after = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    header = [f"diff --git {before} {after}"]
    header += ["new file mode 100644", "--- /dev/null"] if old is None else [f"--- {before}"]
    removed, added = _lines(b"-", old or b""), _lines(b"+", new)
    header += [f"+++ {after}", f"@@ -{min(len(removed), 1)},{len(removed)} +1,{len(added)} @@\n"]
    return b"".join(["\n".join(header).encode(), *removed, *added])


def _lines(sign: bytes, data: bytes) -> list[bytes]:
    lines = [sign + line for line in _LINE.findall(data)]
    if lines and not data.endswith(b"\n"):
        lines[-1] += b"\n\\ No newline at end of file\n"
    return lines


def _quoted(path: str) -> str:
    """Write it as git does."""
    if re.fullmatch(r"[\w./+-]+", path, re.ASCII):
        return path
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in path.encode())
    return f'"{"".join(plain)}"'
