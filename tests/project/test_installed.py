"""mrbot as others get it: a wheel."""

import re
import subprocess
import sys
import zipfile

from tests.support import PEAK, ROOT


def built_wheel(folder):
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(command, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_the_demo_runs_from_the_wheel_outside_the_checkout(tmp_path):
    with zipfile.ZipFile(built_wheel(tmp_path / "dist")) as archive:
        archive.extractall("site")
        assert {"bot/py.typed", "bot/config/mrbot.schema.json"} <= {*archive.namelist()}
    demo = subprocess.run(
        [sys.executable, "-m", "bot", "demo"], cwd="site", capture_output=True, text=True
    )
    told = [
        "Batch the chat",
        "6 failed",
        "over 4 refreshes",
        "leak of",
        "Inherited",
        "Numerics",
        "Also changed: `torch`",
        PEAK,
        "Requested-by",
        "Refreshed 1",
        "5 failed",
    ]
    assert re.search(".*".join(told), demo.stdout, re.S), demo.stderr
