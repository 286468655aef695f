"""What the CI/CD component's install costs in each job.

It runs the component's own lines, and downloads mrbot's libraries.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.measure import fastest, machine, table

ROOT = Path(__file__).parent.parent


def install_lines() -> list[str]:
    _, jobs = yaml.safe_load_all((ROOT / "templates/mrbot.yml").read_text())
    return jobs[".mrbot-install"]["script"]


def shell(lines: list[str], checkout: Path, wheel: Path) -> None:
    environment = os.environ | {"MRBOT_SOURCE": str(wheel), "TMPDIR": str(checkout)}
    environment["PIP_NO_CACHE_DIR"] = "1"  # a job's container starts without pip's own cache
    command = ["sh", "-ec", "\n".join(lines)]
    subprocess.run(command, cwd=checkout, env=environment, check=True, stdout=subprocess.DEVNULL)


def cost(lines: list[str], checkout: Path, wheel: Path) -> list[str]:
    """Gives the time of the install and of mrbot's first start, and the size of what is left."""
    checkout.mkdir()
    seconds = fastest(lambda: shell([*lines, "mrbot run --help"], checkout, wheel), 1)
    files = (path for path in checkout.rglob("*") if path.is_file() and not path.is_symlink())
    return [f"{seconds:.1f} s", f"{sum(path.stat().st_size for path in files) / 1e6:.0f} MB"]


def main() -> None:
    plain = ["python3 -I -m venv venv", ". venv/bin/activate", 'pip install -q "$MRBOT_SOURCE"']
    ways = {"The component": install_lines(), "Plain pip": plain}
    with tempfile.TemporaryDirectory() as name:
        build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", name, str(ROOT)]
        subprocess.run(build, check=True, capture_output=True)
        wheel = next(Path(name).glob("*.whl"))
        rows = [
            [way, *cost(lines, Path(name, way.split()[-1]), wheel)] for way, lines in ways.items()
        ]
    table(["", "Time", "Size"], rows)
    print(f"\n{machine()}.")


if __name__ == "__main__":
    main()
