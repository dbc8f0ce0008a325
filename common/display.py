"""Showing a result readably, at a Python prompt and in a notebook."""

from abc import ABC, abstractmethod
from html import escape

import pandas as pd


class Displayable(ABC):
    """A result that shows as a few sentences above a table.

    A dataclass that inherits this needs `repr=False`, or it would write its own `__repr__`.
    """

    @abstractmethod
    def _display(self) -> tuple[str, pd.DataFrame | None]:
        """Return the sentences, and the table if there is one."""

    def __repr__(self) -> str:
        text, table = self._display()
        if table is None:
            return text
        return f"{text}\n{table.to_string(float_format=_figure, na_rep='-')}"

    def _repr_html_(self) -> str:
        text, table = self._display()
        html = "".join(f"<p>{escape(line)}</p>" for line in text.splitlines())
        if table is not None:
            html += table.to_html(float_format=_figure, na_rep="-", border=0)
        # The classes stop Jupyter from reading two dollar signs in users' names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
