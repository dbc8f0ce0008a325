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
            help="Latency models, access-control runs or comparisons, or folders that hold them.",
        ),
    ],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 8050,
    host: Annotated[
        str, typer.Option(help="The console has no login: whoever reaches this address can use it.")
    ] = "127.0.0.1",
) -> None:
    """Open the console: SLA risks, explanations, what-if questions and access-control runs."""
    from fedslice.explain.console.server import open_server

    server = open_server(folders, host, port)
    results.print(f"The console is at http://{host}:{server.port}/ (Ctrl-C stops it)")
    server.serve_forever()
