"""The `fedslice` command. Commands import their work lazily, since torch alone takes seconds."""

import sys

import typer

from fedslice.common.errors import UserError
from fedslice.scripts.cli import access, latency
from fedslice.scripts.cli.bench import bench
from fedslice.scripts.cli.demo import demo
from fedslice.scripts.cli.serve import serve
from fedslice.scripts.cli.terminal import messages

app = typer.Typer(
    help="Federated access control and explainable latency prediction for 5G network slices.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.add_typer(access.app, name="access")
app.add_typer(latency.app, name="latency")
app.command()(serve)
app.command()(bench)


def main() -> None:
    try:
        app()
    except UserError as error:
        messages.print(f"error: {error}")
        sys.exit(2)
