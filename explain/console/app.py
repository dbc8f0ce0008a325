"""The web application: a page for each question, and nothing fetched from anywhere else."""

import mimetypes
from collections.abc import Sequence
from pathlib import Path

from flask import Flask, Response, abort, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from fedslice.common.errors import UserError
from fedslice.explain.console.api import endpoints
from fedslice.explain.console.folders import open_folders
from fedslice.explain.web.render import ASSETS, asset, render

MAX_REQUEST_BYTES = 2**21
# Plotly sets styles inline and exports images through blobs. No script runs but our own files.
CONTENT_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "frame-ancestors 'none'"
)


def create_app(folders: Sequence[Path], trusted_hosts: Sequence[str] | None = None) -> Flask:
    """A WSGI application over latency models, access-control runs and comparisons."""
    sources, explainers = open_folders(folders)
    app = Flask(__name__, static_folder=None)
    app.config.update(MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES + 1, TRUSTED_HOSTS=trusted_hosts)
    app.register_blueprint(endpoints(explainers))
    pages = {
        (number, page.slug): (source, page)
        for number, source in enumerate(sources, start=1)
        for page in source.pages
    }

    @app.before_request
    def limit_size() -> None:
        # werkzeug silently cuts a chunked body off at its limit, so that is set one byte higher.
        if len(request.get_data()) > MAX_REQUEST_BYTES:
            abort(413)

    @app.get("/")
    def home() -> ResponseReturnValue:
        return redirect(f"/1/{sources[0].pages[0].slug}")

    @app.get("/<int:number>/<slug>")
    def show(number: int, slug: str) -> ResponseReturnValue:
        source, page = pages.get((number, slug)) or abort(404)
        fields = {name: request.args.get(name, text) for name, text in page.defaults.items()}
        try:
            answer = {**page.answer(fields), "error": None}
        except UserError as error:
            answer = {"error": str(error)}
        frame = {"sources": sources, "source": source, "page": page, "fields": fields}
        html = render(page.template, **{**source.context, **page.context, **frame, **answer})
        return html, 400 if answer["error"] else 200

    @app.get("/assets/<name>")
    def send_asset(name: str) -> ResponseReturnValue:
        if name not in ASSETS:
            abort(404)
        response = Response(asset(name), mimetype=mimetypes.guess_type(name)[0])
        response.add_etag()
        return response.make_conditional(request)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> ResponseReturnValue:
        too_large = f"a request may hold at most {MAX_REQUEST_BYTES >> 20} MiB"
        return {"error": too_large if error.code == 413 else error.description}, error.code or 500

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = CONTENT_POLICY
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    return app
