"""The one kind of error that is the user's to mend."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError


class UserError(ValueError):
    """Bad input or an impossible request. The message names the file, key, column or row.

    The command line prints it without a traceback and exits with status 2.
    """


@contextmanager
def naming_key(key: str) -> Iterator[None]:
    """Say which setting led to a mistake found inside."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{key}: {error}") from error


def describe_invalid(error: ValidationError) -> str:
    """Return pydantic's findings on one line, each behind its dotted key."""
    findings = []
    for finding in error.errors():
        key = ".".join(str(part) for part in finding["loc"])
        unknown = finding["type"] == "extra_forbidden"
        problem = "unknown key" if unknown else finding["msg"].removeprefix("Value error, ")
        findings.append(f"{key}: {problem}" if key else problem)
    return "; ".join(findings)
