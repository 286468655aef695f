"""Show the demo's comments in a terminal."""

import re

from rich.markdown import Markdown

from bot.render.terminal import console


def show(title: str, markdown: str) -> None:
    """A pipe gets the markdown as GitLab holds it. A terminal gets it rendered, folds closed."""
    out = console()
    if not out.is_terminal:
        out.file.write(f"\n===== {title} =====\n\n{markdown}\n")
        return
    folded = re.sub(r"(?s)<details><summary>(.*?)</summary>.*?</details>", r"▸ \1", markdown)
    out.print()
    out.rule(title, align="left")
    out.print(Markdown(re.sub(r"!\[.*?\]\(.*?\)", "", folded)))
