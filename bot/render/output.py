"""Write the files of `--output`."""

import json
from pathlib import Path

from bot.errors import UsageError
from bot.model import Report
from bot.render import markdown, page, widgets


def as_json(report: Report) -> str:
    return json.dumps(report.to_dict(), indent=1, allow_nan=False) + "\n"


def write_folder(folder: Path, report: Report) -> None:
    files = {
        "report.md": markdown.comment(report, whole=True) + "\n",
        "report.json": as_json(report),
        "report.html": page.html(report),
        "junit.xml": widgets.junit(report),
        "metrics.txt": widgets.metrics(report),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text, "utf-8", "backslashreplace")
    except OSError as error:
        raise UsageError(f"--output: `{folder}` cannot be written: {error.strerror}.") from None
