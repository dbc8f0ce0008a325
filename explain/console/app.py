"""The web application: a page for each question, and nothing fetched from anywhere else."""

import mimetypes
from collections.abc import Sequence

from flask import Flask, Response, abort, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException, SecurityError

from fedslice.common.arguments import AnyPath
from fedslice.explain.console import views
from fedslice.explain.console.api import endpoints
from fedslice.explain.console.folders import Library
from fedslice.explain.console.guards import read_token, refusal
from fedslice.explain.monitoring.exposition import CONTENT_TYPE
from fedslice.explain.monitoring.watcher import Watcher
from fedslice.explain.web.render import ASSETS, asset

MAX_UPLOAD_BYTES = 2**26
# Plotly sets styles inline and exports images through blobs. No script runs but our own files.
CONTENT_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "form-action 'self'; frame-ancestors 'none'"
)


def create_app(
    folders: Sequence[AnyPath],
    trusted_hosts: Sequence[str] | None = None,
    *,
    token: str | None = None,
    watcher: Watcher | None = None,
) -> Flask:
    """Make the console as a WSGI application, which follows the folders as they change.

    Parameters
    ----------
    folders
        Latency models, access-control runs, comparisons or sweeps, or folders that hold them.
    trusted_hosts
        The only names under which requests may come. By default any if there is a token, and
        otherwise those of loopback.
    token
        A secret that every request must carry; by default `$FEDSLICE_TOKEN`. Without one, only
        this machine is answered.
    watcher
        Of one of the models' folders. Its health page shows it, and `/metrics` exposes it. The
        caller starts and stops it.

    Returns
    -------
    Flask
        For any WSGI server.

    Raises
    ------
    UserError
        If a folder does not exist, or the token has under 16 characters.
    """
    library, secret = Library(folders, watcher), read_token(token)
    app = Flask(__name__, static_folder=None)
    app.config.update(MAX_CONTENT_LENGTH=MAX_UPLOAD_BYTES, TRUSTED_HOSTS=trusted_hosts)
    app.before_request(lambda: refusal(request, secret, any_host=bool(trusted_hosts)))
    app.register_blueprint(endpoints(library))
    app.register_blueprint(views.pages(library))

    @app.get("/metrics")
    def metrics() -> ResponseReturnValue:
        if watcher is None:
            return {"error": "there are metrics only under `fedslice serve --watch`"}, 404
        return Response(watcher.metrics(), content_type=CONTENT_TYPE)

    @app.get("/assets/<name>")
    def send_asset(name: str) -> ResponseReturnValue:
        if name not in ASSETS:
            abort(404)
        response = Response(asset(name), mimetype=mimetypes.guess_type(name)[0])
        response.add_etag()
        return response.make_conditional(request)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> ResponseReturnValue:
        # A request under a name that is not trusted must not learn what is served.
        if request.path.startswith("/api/") or isinstance(error, SecurityError):
            return {"error": error.description}, error.code or 500
        return views.error_page(library, error)

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = CONTENT_POLICY
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    return app
