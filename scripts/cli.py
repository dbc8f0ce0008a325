"""The `fedslice` command. Commands import their work lazily, since torch alone takes seconds."""

import sys

import typer

from fedslice.common.errors import UserError
from fedslice.scripts import access_commands, explain_commands, latency_commands
from fedslice.scripts.bench.command import bench
from fedslice.scripts.demo import demo
from fedslice.scripts.terminal import messages

app = typer.Typer(
    help="Federated access control and explainable latency prediction for 5G network slices.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.add_typer(access_commands.app, name="access")
latency_commands.app.command()(explain_commands.explain)
latency_commands.app.command()(explain_commands.advise)
app.add_typer(latency_commands.app, name="latency")
app.command()(explain_commands.serve)
app.command()(bench)


def main() -> None:
    try:
        app()
    except UserError as error:
        messages.print(f"error: {error}")
        sys.exit(2)
