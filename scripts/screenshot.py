"""Remakes the README's picture from the demo: `.venv/bin/python -m scripts.screenshot`."""

import subprocess

from tests.programs import chromium
from tests.support import MRBOT, ROOT

# The first finding, down to its command, is enough for the README's first screen.
_CROP = """const command = document.querySelector('article img').parentNode.nextElementSibling;
while (command.nextElementSibling) command.nextElementSibling.remove();"""

if __name__ == "__main__":
    with subprocess.Popen([*MRBOT, "demo", "--serve"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            with chromium(height=1400) as browser:
                browser.get(next(w for w in demo.stdout.readline().split() if "://" in w))
                browser.execute_script(_CROP)
                browser.find_element("tag name", "article").screenshot(f"{ROOT}/docs/comment.png")
        finally:
            demo.kill()
