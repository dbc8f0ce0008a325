"""`fedslice serve`: the console."""

from pathlib import Path
from typing import Annotated

import typer

from fedslice.scripts.cli.terminal import results


def serve(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR...",
            help="Latency models, runs, comparisons or sweeps, or folders that hold them or will.",
        ),
    ],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 8050,
    host: Annotated[
        str, typer.Option(help="Any address but a loopback one needs a token in $FEDSLICE_TOKEN.")
    ] = "127.0.0.1",
    watch: Annotated[
        Path | None,
        typer.Option(
            metavar="SOURCE.yaml",
            help="Poll this source for the one latency model, and add /metrics.",
        ),
    ] = None,
    sla: Annotated[
        str | None, typer.Option(metavar="X", help="For --watch; by default the source's.")
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="Between polls; by default the source's step, up to a minute."
        ),
    ] = None,
) -> None:
    """Open the console: SLA risks, explanations, what-if questions and access-control runs."""
    from fedslice.explain.console.server import open_server

    server = open_server(folders, host, port, watch=watch, sla=sla, every=every)
    results.print(f"The console is at {server.url} (Ctrl-C stops it)")
    server.serve_forever()
