"""What the console shows: folders of results, and their pages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

Fields = Mapping[str, str]  # a form's values, as typed
Context = Mapping[str, object]


@dataclass(frozen=True)
class Page:
    """One page: a template, and a function that turns its form's values into the template's."""

    slug: str
    title: str
    template: str
    answer: Callable[[Fields], Context] = lambda fields: {}  # may raise UserError
    defaults: Fields = field(default_factory=dict)
    context: Context = field(default_factory=dict)  # what the page needs whatever is asked


@dataclass(frozen=True)
class ResultFolder:
    """A latency model, a run or a comparison, with the pages that the console shows for it."""

    name: str
    kind: str
    pages: Sequence[Page]
    context: Context  # shared by its pages
