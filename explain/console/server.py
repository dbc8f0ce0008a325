"""Serving the console over HTTP."""

import logging
import socket
from collections.abc import Sequence
from pathlib import Path

from werkzeug.serving import BaseWSGIServer, make_server

from fedslice.common.errors import UserError
from fedslice.explain.console.app import create_app

LOOPBACK = ("127.0.0.1", "localhost")


def open_server(folders: Sequence[Path], host: str = "127.0.0.1", port: int = 0) -> BaseWSGIServer:
    """Load the folders and listen; `serve_forever()` then answers. Port 0 takes a free one."""
    # On loopback, a request under any other name comes from a web page that rebound its DNS.
    app = create_app(folders, LOOPBACK if host in LOOPBACK else None)
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    try:
        # Bound here because werkzeug, left to itself, exits the process when the port is taken.
        with socket.create_server((host, port)) as listener:
            return make_server(host, port, app, threaded=True, fd=listener.fileno())
    except OSError as error:
        raise UserError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another `host` or `port`"
        ) from error
