"""Filling the templates. Everything is escaped unless it is one of our own assets."""

from functools import cache
from importlib.resources import files

import jinja2
from plotly.io.json import to_json_plotly

ASSETS = {
    "plotly.js": files("plotly") / "package_data/plotly.min.js",
    "page.js": files(__package__) / "static/page.js",
    "console.js": files(__package__) / "static/console.js",
    "page.css": files(__package__) / "static/page.css",
}


@cache
def asset(name: str) -> str:
    return ASSETS[name].read_text(encoding="utf-8")


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["plotly_json"] = to_json_plotly


def render(template: str, **context: object) -> str:
    return _templates.get_template(template).render(context)
