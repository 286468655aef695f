"""Pack the mrbot that is running as a wheel, for a project to keep in its repository.

A git URL would be no safe pin. Installers note it without its password, so nothing tells whether
a runner could clone it.
"""

import base64
import csv
import hashlib
import io
import zipfile
from importlib import metadata
from pathlib import Path

import bot
from bot.render import templates

_PACKAGE = Path(bot.__file__).parent
_WHEEL = b"Wheel-Version: 1.0\nGenerator: mrbot\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def component() -> bytes:
    return (templates.FOLDER / "mrbot.yml").read_bytes()


def name() -> str:
    return f"mrbot-{metadata.version('mrbot')}-py3-none-any.whl"


def packed() -> bytes:
    """The same code gives the same bytes. `direct_url.json` may hold a password, and stays out."""
    installed = metadata.distribution("mrbot")
    info = f"mrbot-{installed.version}.dist-info"
    files = _files_in(_PACKAGE, "bot") | _files_in(templates.FOLDER, "bot/templates")
    files[f"{info}/WHEEL"] = _WHEEL
    for kept in ("METADATA", "entry_points.txt"):
        files[f"{info}/{kept}"] = (installed.read_text(kept) or "").encode()
    record = io.StringIO()
    rows = [(path, _digest(data), len(data)) for path, data in sorted(files.items())]
    csv.writer(record).writerows([*rows, (f"{info}/RECORD", "", "")])
    files[f"{info}/RECORD"] = record.getvalue().encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in sorted(files.items()):
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _files_in(folder: Path, place: str) -> dict[str, bytes]:
    inside = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        f"{place}/{path.as_posix()}": (folder / path).read_bytes()
        for path in inside
        if not any(part.startswith((".", "__pycache__")) for part in path.parts)
    }


def _digest(data: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
