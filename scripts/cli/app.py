"""The `fedslice` command. Commands import their work lazily, since torch alone takes seconds."""

import errno
import logging
import os
import sys
from typing import Annotated, NoReturn

import typer

import fedslice
from fedslice.common.errors import UserError
from fedslice.scripts.cli import access, latency
from fedslice.scripts.cli.bench import bench
from fedslice.scripts.cli.demo import demo
from fedslice.scripts.cli.flags import with_flags
from fedslice.scripts.cli.serve import serve
from fedslice.scripts.cli.terminal import messages

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BAD_PATH = (errno.EACCES, errno.ENAMETOOLONG)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(demo)
app.add_typer(access.app, name="access")
app.add_typer(latency.app, name="latency")
app.command()(serve)
app.command()(bench)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fedslice {fedslice.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Print the version and exit."),
    ] = False,
) -> None:
    """Federated access control and explainable latency prediction for 5G network slices."""


def main() -> None:
    """Run the command that the user typed. A mistake of theirs ends it with status 2."""
    notes = logging.getLogger("fedslice")
    notes.addHandler(_NotePrinter())
    notes.propagate = False
    try:
        try:
            app(prog_name="fedslice")
        finally:
            sys.stdout.flush()  # here, since a failure while Python exits cannot be caught
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        if error.errno in _BAD_PATH and error.filename:
            _fail(f"cannot reach {error.filename}: {error.strerror}")
        if error.errno not in _NO_SPACE:
            raise
        # Python would try the unwritten output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _fail(f"cannot write {error.filename or 'the output'}: {error.strerror}")


class _NotePrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


def _say(message: str) -> None:
    messages.print(with_flags(message, typer.main.get_command(app), sys.argv[1:]))


def _fail(message: str) -> NoReturn:
    _say(f"error: {message}")
    sys.exit(2)
