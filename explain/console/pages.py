"""What a kind of result gives the console: a summary for the home page, and its own pages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fedslice.common.errors import UserError

Fields = Mapping[str, str]  # a form's values, as typed
Context = Mapping[str, object]


@dataclass(frozen=True)
class Summary:
    """What a folder holds, and how far the job that writes it has come."""

    about: str = ""
    finished: bool = False
    progress: str = ""  # as in "2 of 30 rounds saved"
    share: float | None = None  # of the work that is done, where the whole is known

    @classmethod
    def counting(cls, about: str, done: int, total: int, things: str) -> "Summary":
        return cls(about, done >= total, f"{done:,} of {total:,} {things}", min(done / total, 1))


@dataclass(frozen=True)
class Page:
    """One page: a template, and a function that turns its form's values into the template's.

    The answer may raise `UserError`, and may correct the form by returning other `fields`.
    """

    slug: str
    title: str
    template: str
    answer: Callable[[Fields], Context]
    defaults: Callable[[Fields], Fields] = lambda asked: {}  # given those in the address
    context: Context = field(default_factory=dict)  # what the page needs whatever is asked
    version: Callable[[], object] = lambda: None  # of what changes without the folder changing


def chosen(fields: Fields, name: str, options: Mapping[str, str]) -> str:
    """Return a field's value, which must be one of those that its menu offers."""
    if fields[name] not in options:
        raise UserError(f"{name}: choose one of {', '.join(filter(None, options))}")
    return fields[name]
