"""Bounds on input and on time, so that what is too much gets a quick refusal."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from bot.errors import UsageError

MB = 2**20
_UNITS = {  # by the last word of a limit's name
    "mb": "MB",
    "depth": "levels of nesting",
    "members": "members",
    "entries": "entries",
    "globs": "globs",
    "characters": "characters",
    "seconds": "s",
    "values": "values",
    "cells": "cells",
}


@dataclass(frozen=True)
class Limits:
    """Each field is raised by the variable `MRBOT_MAX_<FIELD>`, never by a merge request."""

    file_mb: int = 128
    depth: int = 64
    stream_mb: int = 8192
    record_mb: int = 256
    members: int = 1_000_000
    config_mb: int = 1
    webhook_mb: int = 25
    entries: int = 1000
    globs: int = 5000
    text_characters: int = 2000
    report_seconds: int = 600
    template_seconds: int = 5
    template_mb: int = 512
    stop_seconds: int = 25
    request_seconds: int = 60
    values: int = 10_000_000
    cells: int = 1_200_000

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> "Limits":
        given = {}
        for field in fields(cls):
            if text := environ.get(variable := _variable(field.name), "").strip():
                if not text.isdecimal() or not int(text):
                    raise UsageError(f"{variable} must be a whole number above 0, not {text!r}.")
                given[field.name] = int(text)
        return cls(**given)

    def explain(self, name: str) -> str:
        """The end of a sentence that starts with what is too big."""
        unit = _UNITS[name.rpartition("_")[2]]
        return f"is past the limit of {getattr(self, name):,} {unit}; `{_variable(name)}` raises it"


def _variable(name: str) -> str:
    return f"MRBOT_MAX_{name.upper()}"
