"""Read Hugging Face's `trainer_state.json`."""

import re
from typing import Any

from bot.model import Run
from bot.readers import values
from bot.readers.base import Edit, Format, ReadOptions, open_document
from bot.readers.document import Document
from bot.readers.json import json_edit
from bot.readers.tables.json_records import edited_objects, table_of

_PROGRESS = ("global_step", "max_steps", "epoch", "num_train_epochs")


def _detect(document: Document) -> bool:
    return isinstance(document.json, dict) and isinstance(document.json.get("log_history"), list)


def _read(document: Document, options: ReadOptions) -> Run:
    if not _detect(document):
        raise document.error("it has no `log_history`")
    history = document.json["log_history"]
    if not history:
        return Run()
    run = table_of(history, document, options).read()
    if _crashed(document.json, document.name):
        step, last = document.json["global_step"], document.json["max_steps"]
        run.unfinished = f"The trainer stopped at step {step} of {last}. Run it again."
        run.broken.append(run.unfinished)
    return run


def _crashed(state: dict[str, Any], path: str) -> bool:
    """Stopping early on purpose, and a checkpoint's own state, are no crash."""
    step, last = values.step(state.get("global_step")), values.step(state.get("max_steps"))
    if step is None or last is None or step >= last:
        return False
    if any("train_runtime" in entry for entry in state["log_history"]):  # `train` returned
        return False
    control = ("stateful_callbacks", "TrainerControl", "args", "should_training_stop")
    if values.at(state, *control) or re.search(r"(^|/)checkpoint-\d+/", path):
        return False
    saves_every = values.step(state.get("save_steps"))
    is_last_checkpoint = saves_every and step % saves_every == 0 and last - step < saves_every
    return not is_last_checkpoint


def _write(document: Document, edit: Edit, options: ReadOptions) -> str:
    old = document.json["log_history"]
    history = edited_objects(old, table_of(old, document, options), edit)
    state = document.json | {"log_history": history}
    if history and _last_step(history) != _last_step(old) and edit.run.format == FORMAT.name:
        ran = open_document(edit.run.source, edit.run.content or b"", options).json
        if _last_step(history) == _last_step(ran["log_history"]):
            state |= {key: ran[key] for key in _PROGRESS if key in ran and key in state}
    return json_edit.rewrite(document.text, state)


def _last_step(history: list[dict[str, Any]]) -> int:
    return max(values.step(entry.get("step")) or 0 for entry in history)


FORMAT = Format("hf-trainer", _detect, _read, _write)
