"""Show the demo's merge request, in a terminal or in a browser."""

import itertools
import re
import threading
from urllib.parse import urlsplit

import comrak
from flask import Flask, Response, abort, redirect, request
from markupsafe import Markup
from rich.markdown import Markdown
from werkzeug.wrappers import Response as AnyResponse

from bot.demo.fake import Issue, MergeRequest, User
from bot.demo.story import Story
from bot.render.templates import environment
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


_POLICY = "default-src 'none'; img-src 'self'; style-src 'unsafe-inline'; form-action 'self'"
_TO_GITLAB = re.compile(r'href="http://127\.0\.0\.1[^"]*/-/[^"]*"')


def as_html(markdown: str, *, trusted: bool = True) -> str:
    """Render markdown with GitLab's own engine.

    GitLab then cleans the HTML. Here, HTML is let through only in `trusted` text.
    """
    extensions, options = comrak.ExtensionOptions(), comrak.RenderOptions()
    extensions.table = extensions.strikethrough = extensions.autolink = True
    options.unsafe_ = trusted
    options.escape = not trusted
    return comrak.render_markdown(markdown, extensions, render_options=options)


def issue_page(issue: Issue) -> str:
    html = _TO_GITLAB.sub('href="#"', as_html(issue.description))
    return environment().get_template("demo.html.j2").render(issue=issue, description=Markup(html))


def merge_request_page(mr: MergeRequest, person: User | None = None) -> str:
    notes = []
    for note in mr.notes:
        html = as_html(note.body, trusted=note.author is not person)
        # The fake GitLab has no pages for jobs and pipelines, so those links stay on this one.
        html = _TO_GITLAB.sub(f'href="#note_{note.id}"', html)
        notes.append((note, Markup(html)))
    commits = list(itertools.takewhile(lambda commit: commit is not mr.base, mr.head.line()))[::-1]
    return environment().get_template("demo.html.j2").render(mr=mr, notes=notes, commits=commits)


def application(story: Story) -> Flask:
    app = Flask(__name__)
    one_at_a_time = threading.Lock()

    @app.get("/")
    def page() -> Response:
        html = merge_request_page(story.mr, story.reviewer)
        return Response(html, headers={"Content-Security-Policy": _POLICY})

    @app.get("/issue")
    def issue() -> Response:
        return Response(issue_page(story.issue), headers={"Content-Security-Policy": _POLICY})

    @app.get("/uploads/<path:name>")
    def upload(name: str) -> Response:
        png = story.project.uploads.get(f"/uploads/{name}")
        if not png:
            abort(404)
        return Response(png, mimetype="image/png")

    @app.post("/")
    def comment() -> AnyResponse:
        if request.origin and urlsplit(request.origin).netloc != request.host:
            abort(403)
        if not (text := request.form.get("text", "").strip()):
            return redirect("/", 303)
        with one_at_a_time:
            note = story.comment(text)
            if story.untested:
                story.test_the_branch()
        return redirect(f"/#note_{note.id}", 303)

    return app
