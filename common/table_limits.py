"""How large a table may be: so large that predicting or scoring it takes under 6 GB."""

from fedslice.common.errors import UserError

MAX_BYTES = 2**30
MAX_COLUMNS = 2000
MAX_ROWS = 10_000_000
MAX_CELLS = 100_000_000


def check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{source} holds too much; the limit is {MAX_BYTES / 2**30:g} GiB")


def check_shape(rows: int, columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(f"{source} has {columns:,} columns; the limit is {MAX_COLUMNS:,}")
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise UserError(
            f"{source} has {rows:,} rows of {columns:,} columns; "
            f"the limits are {MAX_ROWS:,} rows and {MAX_CELLS:,} cells"
        )
