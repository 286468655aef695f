"""Read lm-evaluation-harness' `results_*.json`. Each task is a row."""

from collections.abc import Iterable, Sequence
from typing import Any

from bot.model import RuleKeys, Run, default_rule
from bot.readers import values
from bot.readers.base import ReadOptions
from bot.readers.document import Document
from bot.readers.settings import as_text
from bot.readers.tools.results import Record, Results, Tool, only

_BY_TASK = ("higher_is_better", "versions", "n-shot", "n-samples")
_COUNTS = ("samples", "sample_len", "sample_count")
# Before 0.4 the file gives no directions, and these names alone do not.
_OLD_HIGHER_IS_BETTER = {
    "mc1": True,
    "mc2": True,
    "exact": True,
    "multiple_choice_grade": True,
    "ter": False,
}


class _LmEval(Tool):
    name = "lm-eval"

    def detect(self, document: Document) -> bool:
        content = document.json
        tasks = values.at(content, "results")
        if not isinstance(tasks, dict) or not all(isinstance(t, dict) for t in tasks.values()):
            return False
        has_filters = any(name.endswith(",none") for task in tasks.values() for name in task)
        by_task = (content[key] for key in _BY_TASK if isinstance(content.get(key), dict))
        return has_filters or any(section.keys() & tasks.keys() for section in by_task)

    def results(self, content: Any, options: ReadOptions) -> Results:
        return Results(dict(content["results"]))

    def with_records(self, content: Any, records: dict[str, Record]) -> Any:
        return {"results": records} | content | {"results": records}

    def is_metric(self, name: str) -> bool:
        score = name.partition(",")[0]
        return not score.endswith("_stderr") and score not in (*_COUNTS, "alias", "name", " ")

    def rule(self, name: str, row: str, record: Record, content: Any) -> RuleKeys:
        if not self.is_metric(name):
            return {}
        score = name.partition(",")[0]
        higher = values.at(content, "higher_is_better", row, score)
        for listed in values.at(content, "configs", row, "metric_list") or ():
            if higher is None and values.at(listed, "metric") == score:
                higher = listed.get("higher_is_better")
        if higher is None:
            higher = _OLD_HIGHER_IS_BETTER.get(score)
        rule: RuleKeys = {"gate": True, "rtol": 0.05, "direction": default_rule(score).direction}
        if isinstance(higher, bool):
            rule["direction"] = "higher" if higher else "lower"
        rule["kind"] = "loss" if default_rule(score).kind == "loss" else "score"
        return rule

    def identity(self, record: Record, keys: Sequence[str]) -> Record:
        return {}

    def frame(self, content: Any) -> Any:
        frame = only(content, _BY_TASK)
        if not isinstance(frame.get("higher_is_better"), dict):  # before 0.4.2, only in `configs`
            frame["higher_is_better"] = {
                task: self._directions(task, scores, content)
                for task, scores in content["results"].items()
            }
        return frame

    def _directions(self, task: str, scores: Record, content: Any) -> dict[str, bool]:
        directions = {
            name: self.rule(name, task, scores, content).get("direction") for name in scores
        }
        return {
            name.partition(",")[0]: direction == "higher"
            for name, direction in directions.items()
            if direction in ("higher", "lower")
        }

    def describe(self, run: Run, content: Any, options: ReadOptions) -> None:
        for task, row in run.rows.items():
            stated = {
                "version": values.at(content, "versions", task),
                "n-shot": values.at(content, "n-shot", task),
                "samples": values.at(content, "n-samples", task, "effective"),
            }
            row.settings = {name: as_text(v) for name, v in stated.items() if v is not None}

    def adopt(self, content: Any, ran: Any, rows: Iterable[str]) -> None:
        for key, by_task in self.frame(ran).items():
            if isinstance(by_task, dict) and isinstance(content.get(key), dict):
                content[key] |= only(by_task, rows)


FORMAT = _LmEval().as_format()
