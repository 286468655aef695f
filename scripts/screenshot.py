"""Remakes the pictures: `.venv/bin/python -m scripts.screenshot [readme] [tutorial]`.

It needs Chromium, and a font with emoji.
"""

import subprocess
import sys
import tempfile

from bot.demo.fake import FakeGitLab
from bot.demo.show import merge_request_page
from tests.programs import chromium
from tests.project.test_tutorial import BUG, MEANT, Reader
from tests.support import MRBOT, ROOT, write

# The first finding, down to its command, is enough for the README's first screen.
_CROP = """const command = [...document.querySelectorAll('article p')]
  .find((paragraph) => paragraph.textContent.includes('/refresh-golden'));
while (command.nextElementSibling) command.nextElementSibling.remove();"""
_KEEP = """document.body.replaceChildren(...document.querySelectorAll(arguments[0]));
document.body.style.cssText = 'display: flow-root; margin: 0';"""


def readme() -> None:
    with subprocess.Popen([*MRBOT, "demo", "--serve"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            with chromium(height=1400) as browser:
                browser.get(next(w for w in demo.stdout.readline().split() if "://" in w))
                browser.execute_script(_CROP)
                browser.find_element("tag name", "article").screenshot(f"{ROOT}/docs/comment.png")
        finally:
            demo.kill()


def tutorial() -> None:
    with FakeGitLab() as gitlab:
        reader = Reader(gitlab)
        reader.install()
        reader.push(BUG)
        reader.run_pipeline()
        _picture(reader, "tutorial-comment.png", "article")
        reader.push(MEANT)
        reader.run_pipeline()
        reader.refresh()
        _picture(reader, "tutorial-reply.png", "body > details:last-of-type, article ~ article")


def _picture(reader: Reader, name: str, selector: str) -> None:
    page = merge_request_page(reader.mr).replace('src="/uploads/', 'src="uploads/')
    plots = {path.lstrip("/"): png for path, png in reader.project.uploads.items()}
    with tempfile.TemporaryDirectory() as folder, chromium(width=1050, height=1400) as browser:
        browser.get((write(folder, {"page.html": page, **plots}) / "page.html").as_uri())
        browser.execute_script(_KEEP, selector)
        browser.find_element("tag name", "body").screenshot(f"{ROOT}/docs/{name}")


if __name__ == "__main__":
    pictures = {"readme": readme, "tutorial": tutorial}
    for page in sys.argv[1:] or pictures:
        pictures[page]()
