"""Figures in plotly's JSON form, which takes a hundredth of the time of its Python objects."""

import html
import textwrap
from collections.abc import Sequence
from typing import Any

Figure = dict[str, Any]
Part = dict[str, Any]  # a trace, an axis or a shape

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILLION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
SKY, PURPLE, YELLOW, BLACK = "#56B4E9", "#CC79A7", "#F0E442", "#000000"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILLION, BLACK, YELLOW)
INK, GREY, FAINT = "#1c2733", "#9aa7b4", "#e8edf2"
SCALE = "Viridis"
FONT = "Inter, 'Segoe UI', Roboto, 'Helvetica Neue', 'Liberation Sans', sans-serif"

MARGIN = {"l": 8, "r": 12, "t": 12, "b": 8}
LEGEND = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"}
DASHES = ("solid", "dash", "dot", "dashdot")
LONGEST_LABEL = 44


def plain(text: str) -> str:
    """Shorten and escape a user's name, since plotly reads tags such as <a href> in any label."""
    short = text if len(text) <= LONGEST_LABEL else f"{text[: LONGEST_LABEL - 1]}…"
    return html.escape(short, quote=False).replace("%{", "%&#123;")


def wrapped(text: str) -> str:
    """Escape a name and wrap it on two short lines, to leave room for the plot on a phone."""
    lines = textwrap.wrap(text, LONGEST_LABEL // 2, max_lines=2, placeholder="…")
    return "<br>".join(map(plain, lines))


def translucent(colour: str, opacity: float = 0.18) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def line_style(index: int) -> tuple[str, str]:
    """Return a colour and a dash, so that lines differ in more than colour."""
    return PALETTE[index % len(PALETTE)], DASHES[index % len(DASHES)]


def axis(title: str, **options: Any) -> Part:
    return {
        "title": {"text": plain(title), "standoff": 8},
        "automargin": True,
        "gridcolor": FAINT,
        "zerolinecolor": GREY,
        "exponentformat": "SI",
        "ticklabelstandoff": 4,
        **options,
    }


def counting_axis(title: str, first: int, last: int) -> Part:
    """Return an axis that is ticked at whole numbers only, even if it spans a single one."""
    margin = max(0.03 * (last - first), 0.3)
    ticks = {"dtick": 1} if last - first < 8 else {}
    return axis(title, range=[first - margin, last + margin], zeroline=False, **ticks)


def named_rows(labels: Sequence[str]) -> Part:
    """Return a vertical axis with these `wrapped` labels at 0, 1, 2 and so on, from the top."""
    return axis(
        "",
        tickvals=list(range(len(labels))),
        ticktext=list(labels),
        range=[len(labels) - 0.4, -0.6],
        showgrid=False,
        zeroline=False,
    )


def colour_bar(title: str, **options: Any) -> Part:
    title_part = {"text": plain(title), "side": "right"}
    return {"title": title_part, "thickness": 10, "outlinewidth": 0, **options}


def line(x: object, y: object, colour: str, **options: Any) -> Part:
    style = {"color": colour, "width": options.pop("width", 2.5), "dash": options.pop("dash", None)}
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, "line": style, **options}


def dots(x: object, y: object, marker: Part, **options: Any) -> Part:
    return {"type": "scatter", "mode": "markers", "x": x, "y": y, "marker": marker, **options}


def bars(lengths: object, colour: object, **options: Any) -> Part:
    """Return horizontal bars, for an axis of `named_rows`."""
    return {"type": "bar", "orientation": "h", "x": lengths, "marker": {"color": colour}, **options}


def figure(traces: Sequence[Part], x: Part, y: Part, height: int = 320, **layout: Any) -> Figure:
    return {
        "data": list(traces),
        "layout": {
            "xaxis": x,
            "yaxis": y,
            "height": height,
            "margin": MARGIN,
            "font": {"family": FONT, "color": INK},
            "showlegend": False,
            "legend": LEGEND,
            "hovermode": "closest",
            **layout,
        },
    }
