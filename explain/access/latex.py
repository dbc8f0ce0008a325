"""A comparison's tables as LaTeX. They need the package booktabs."""

import re
from collections.abc import Iterable, Sequence

_SPECIAL = {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, it would be read as an option of the line break
    "*": "{*}",
    "\n": " ",
    **{character: f"\\{character}" for character in "&%$#_{}"},
}


def escaped(text: str) -> str:
    """Return LaTeX that prints this text as it is."""
    return "".join(_SPECIAL.get(character, character) for character in text)


def figure_cell(figure: str, low: str = "", high: str = "") -> str:
    """Return a number, followed by its interval if it has one."""
    if not re.search(r"\d", figure):
        return "--"
    figure, low, high = (number.replace(",", "{,}") for number in (figure, low, high))
    return f"${figure}$" + (rf" {{\scriptsize $[{low}, {high}]$}}" if low else "")


def tabular(note: str, header: Sequence[str], rows: Iterable[Sequence[str]], texts: int) -> str:
    """Return a `tabular` whose first columns hold text. The rows' cells are LaTeX already."""
    lines = [
        f"% {' '.join(note.split())}",
        rf"\begin{{tabular}}{{{'l' * texts}{'r' * (len(header) - texts)}}}",
        r"\toprule",
        " & ".join(map(escaped, header)) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
