"""What the commands share: common options, progress on standard error, results on standard out."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table

from fedslice.common.arguments import MAX_SEED

Address = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        help="Join this Ray cluster; or auto, or local for a private Ray. "
        "By default $RAY_ADDRESS, or else local.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite earlier results.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from what --out already holds.")]
Seed = Annotated[int, typer.Option(min=0, max=MAX_SEED, help="Makes the run repeatable.")]

# Names come from users' files, so rich must not read brackets or colons in them as markup.
results = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
messages = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes the work done and the work in all."""
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    # Ray announces a dead worker on standard output, which is for results alone.
    with redirect_stdout(sys.stderr), Progress(*columns, console=messages) as progress:
        task = progress.add_task(description, total=None)
        try:
            yield lambda done, total: progress.update(task, completed=done, total=total)
        finally:  # work that was refused leaves no empty bar above its message
            progress.update(task, visible=progress.tasks[0].total is not None)


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose first column holds names, and the others numbers."""
    table = Table(title=title, title_justify="left")
    for position, name in enumerate(header):
        table.add_column(name, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    results.print(table, soft_wrap=False)
