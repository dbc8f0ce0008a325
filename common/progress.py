"""Telling the user how far a job is, and what they should know about it."""

import logging
from collections.abc import Callable

#: Called with the work done and the work in all.
Progress = Callable[[int, int], None]

#: Called with the name of a stage, its work done and its work in all.
StageProgress = Callable[[str, int, int], None]

#: Called with a whole sentence for the user.
Notify = Callable[[str], None]


def note(sentence: str) -> None:
    """Log a sentence to the logger `fedslice`, which by default prints it on standard error."""
    logging.getLogger("fedslice").warning(sentence)
