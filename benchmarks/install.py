"""What the CI/CD component's install costs in a first pipeline and in a second one.

It runs the component's own lines, and downloads mrbot's libraries. Python's zipfile stands in for
the runner, which unpacks the cache before a job and packs it again if the job changed it.
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import yaml

from benchmarks.measure import fastest, machine, table

ROOT = Path(__file__).parent.parent
CACHE = ".mrbot-cache"


def install_lines() -> list[str]:
    _, jobs = yaml.safe_load_all((ROOT / "templates/mrbot.yml").read_text())
    return jobs[".mrbot-install"]["script"]


def shell(lines: list[str], checkout: Path, wheel: Path) -> None:
    environment = os.environ | {"MRBOT_SOURCE": str(wheel), "TMPDIR": str(checkout)}
    environment["PIP_NO_CACHE_DIR"] = "1"  # a job's container starts without pip's own cache
    command = ["sh", "-ec", "\n".join(lines)]
    subprocess.run(command, cwd=checkout, env=environment, check=True, stdout=subprocess.DEVNULL)


def cached(checkout: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in (checkout / CACHE).rglob("*")}


def pack(checkout: Path, archive: Path) -> None:
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for path in cached(checkout):
            packed.write(path, path.relative_to(checkout))


def unpack(archive: Path, checkout: Path) -> None:
    with zipfile.ZipFile(archive) as packed:
        for member in packed.infolist():
            Path(packed.extract(member, checkout)).chmod(member.external_attr >> 16)


def pipeline(checkout: Path, archive: Path, lines: list[str], wheel: Path) -> list[float]:
    """Gives the seconds to unpack the cache, to install, and to pack the cache."""
    checkout.mkdir()
    unpacking = fastest(lambda: unpack(archive, checkout), 1) if archive.exists() else 0
    before = cached(checkout)
    installing = fastest(lambda: shell(lines, checkout, wheel), 1)
    packing = fastest(lambda: pack(checkout, archive), 1) if cached(checkout) != before else 0
    return [unpacking, installing, packing]


def main() -> None:
    plain = ["python3 -I -m venv venv", 'venv/bin/pip install --quiet "$MRBOT_SOURCE"']
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", name, str(ROOT)]
        subprocess.run(build, check=True, capture_output=True)
        wheel, archive = next(folder.glob("*.whl")), folder / "cache.zip"
        rows = []
        for title, lines in [
            ("Plain pip", plain),
            ("First pipeline", install_lines()),
            ("Second pipeline", install_lines()),
        ]:
            seconds = pipeline(folder / title, archive, lines, wheel)
            rows.append([title, *(f"{part:.1f} s" for part in [*seconds, sum(seconds)])])
        table(["", "Unpack the cache", "Install", "Pack the cache", "In all"], rows)
        print(f"\nThe cache is {archive.stat().st_size / 1e6:.0f} MB packed. {machine()}.")


if __name__ == "__main__":
    main()
