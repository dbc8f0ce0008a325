"""The addresses of the pages, and the frame around each.

Every page has a version. An open page asks with it every few seconds, and is answered only if a
folder has changed since.
"""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlencode

from flask import Blueprint, Response, make_response, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from fedslice.common.errors import UserError
from fedslice.explain.console.folders import Entry, Library, Snapshot, find_entry
from fedslice.explain.console.pages import Context, Fields
from fedslice.explain.web.render import render

VERSION_HEADER = "Fedslice-Shown"

Rendered = tuple[str, int]  # HTML and its status


def pages(library: Library) -> Blueprint:
    views = Blueprint("pages", __name__)

    @views.get("/")
    def home() -> ResponseReturnValue:
        entries = library.entries()
        snapshots = {entry: library.snapshot(entry) for entry in entries}

        def listing(frame: Context) -> Rendered:
            return render("home.html", **frame, snapshots=snapshots, roots=library.roots), 200

        return _if_changed(entries, list(snapshots.values()), None, listing)

    @views.route("/results/<path:name>/", defaults={"slug": ""}, methods=["GET", "POST"])
    @views.route("/results/<path:name>/<slug>", methods=["GET", "POST"])
    def result(name: str, slug: str) -> ResponseReturnValue:
        entries = library.entries()
        if find_entry(entries, name) is None and find_entry(entries, f"{name}/{slug}"):
            name, slug = f"{name}/{slug}", ""
        if (entry := find_entry(entries, name)) is None:
            problem = f"No result named '{name}' is served now. See “All results”."
            return _if_changed(entries, [], None, partial(_problem, "Not found", problem, 404))
        try:
            return library.read(entry, partial(_result_page, entries, entry, slug))
        except UserError as error:
            snapshot = library.snapshot(entry)
            waiting = snapshot.status.state in ("running", "unfinished")
            heading = "Nothing to show yet" if waiting else "This folder cannot be opened"
            problem_page = partial(_problem, heading, str(error), 409)
            return _if_changed(entries, [snapshot], None, problem_page, entry)

    return views


def error_page(library: Library, error: HTTPException) -> ResponseReturnValue:
    cause = getattr(error, "original_exception", None)
    problem = {
        404: f"There is no page at {request.path}. See “All results”.",
        413: f"A file may hold at most {(request.max_content_length or 0) >> 20} MiB.",
        500: f"The console failed on this page: {cause!r}",
    }.get(error.code or 0, str(error.description))
    page = partial(_problem, error.name.capitalize(), problem, error.code or 500)
    return _if_changed(library.entries(), [], None, page)


def _result_page(entries: Sequence[Entry], entry: Entry, slug: str, snapshot: Snapshot) -> Response:
    own_pages = snapshot.pages
    page = own_pages.get(slug or next(iter(own_pages)))

    def answered(frame: Context) -> Rendered:
        frame = {**frame, "pages": own_pages.values(), "page": page}
        if page is None:
            return _problem("Not found", f"{entry.name} has no page '{slug}'.", 404, frame)
        asked = request.args.to_dict()
        fields = {name: asked.get(name, text) for name, text in page.defaults(asked).items()}
        answer: dict[str, Any]
        try:
            answer = {"fields": fields, **page.answer(fields)}
        except UserError as error:
            answer = {"fields": fields, "error": str(error)}
        link = partial(_link, {name: answer["fields"].get(name, asked[name]) for name in asked})
        html = render(page.template, **{**frame, **page.context, **answer, "link": link})
        return html, 400 if "error" in answer else 200

    return _if_changed(entries, [snapshot], page and page.version(), answered, entry)


def _problem(heading: str, problem: str, status: int, frame: Context) -> Rendered:
    return render("problem.html", **{**frame, "heading": heading, "error": problem}), status


def _if_changed(
    entries: Sequence[Entry],
    snapshots: Sequence[Snapshot],
    more: object,
    content: Callable[[Context], Rendered],
    entry: Entry | None = None,
) -> Response:
    """Answer with a page that shows these snapshots, unless the browser shows just that."""
    shown = (entries, [(sorted(each.stamp), each.running) for each in snapshots], more)
    version = hashlib.sha256(repr(shown).encode()).hexdigest()[:16]
    if request.headers.get(VERSION_HEADER) == version:
        return Response(status=204)
    frame: Context = {
        "entries": entries,
        "entry": entry,
        "status": snapshots[0].status if entry else None,
        "pages": (),
        "page": None,
        "fields": {},
        "error": None,
        "version": version,
        "link": partial(_link, {}),
    }
    html, status = content(frame)
    response = make_response(html.encode(errors="replace"), status)  # a path may not be UTF-8
    response.cache_control.no_store = True
    return response


def _link(asked: Fields, changes: Context | None = None) -> str:
    """Return the query of a request with some changes, so that its other inputs carry on."""
    query = {name: value for name, value in {**asked, **(changes or {})}.items() if value != ""}
    return f"?{urlencode(query)}" if query else ""
