"""Serving the console over HTTP, with waitress."""

import logging
import socket
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from flask import Flask
from waitress import wasyncore
from waitress.server import create_server

from fedslice.common.arguments import AnyPath
from fedslice.common.errors import UserError
from fedslice.common.periods import Duration
from fedslice.explain.console.app import MAX_UPLOAD_BYTES, create_app
from fedslice.explain.console.folders import LATENCY_MODEL, Library
from fedslice.explain.console.guards import TOKEN_VARIABLE, is_loopback, read_token
from fedslice.explain.monitoring.outcomes import Slas
from fedslice.explain.monitoring.watcher import Watcher

_THREADS = 8


class Server:
    """The console on a socket that is listening already."""

    def __init__(self, app: Flask, listener: socket.socket, watcher: Watcher | None) -> None:
        host, self.port = listener.getsockname()[:2]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.port}/"
        self._watcher = watcher
        self._connections: dict[int, Any] = {}
        self._waitress: Any = create_server(
            app,
            map=self._connections,
            sockets=[listener],
            threads=_THREADS,
            max_request_body_size=2 * MAX_UPLOAD_BYTES,  # below this, the app says what it takes
        )

    def serve_forever(self) -> None:
        """Answer until Ctrl-C, or until another thread calls `shutdown`."""
        with self._watcher or nullcontext():
            self._waitress.run()

    def shutdown(self) -> None:
        self._waitress.task_dispatcher.shutdown()
        self._waitress.trigger.pull_trigger(lambda: wasyncore.close_all(self._connections))


def open_server(
    folders: Sequence[AnyPath],
    host: str = "127.0.0.1",
    port: int = 0,
    *,
    token: str | None = None,
    watch: AnyPath | None = None,
    sla: Slas = None,
    every: Duration | None = None,
) -> Server:
    """Listen for the console's requests; `serve_forever()` then answers them.

    Parameters
    ----------
    folders, token
        As for `create_app`.
    host
        The address to listen on. Any but a loopback one needs a token.
    port
        0 takes a free one.
    watch
        A source file, to poll for the one latency model among the folders.
    sla, every
        As for `Watcher`.

    Returns
    -------
    Server
        With its `url` and `port`.

    Raises
    ------
    UserError
        If a folder is missing, the token is missing or short, the port is taken, or the
        source file is wrong.
    """
    if not is_loopback(host) and read_token(token) is None:
        raise UserError(
            f"other machines could reach `host` {host}, so the console needs a token: "
            f"set {TOKEN_VARIABLE}, as in `export {TOKEN_VARIABLE}=$(openssl rand -hex 16)`"
        )
    if watch is None and (sla is not None or every is not None):
        raise UserError("`sla` and `every` need `watch`")
    watcher = None if watch is None else Watcher(_only_model(folders), watch, sla, every)
    app = create_app(folders, token=token, watcher=watcher)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of every short wait
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return Server(app, socket.create_server((host, port), family=family), watcher)
    except OSError as error:
        raise UserError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another `host` or `port`"
        ) from error


def _only_model(folders: Sequence[AnyPath]) -> Path:
    models = [entry for entry in Library(folders).entries() if entry.kind is LATENCY_MODEL]
    if len(models) != 1:
        found = ", ".join(entry.name for entry in models) or "none"
        raise UserError(f"`watch` needs exactly one latency model among the folders; found {found}")
    return models[0].folder
