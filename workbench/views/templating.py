"""Renders the HTML templates. Everything that goes in is escaped."""

from functools import cache
from typing import Any

import jinja2

from workbench.views import wording


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("workbench.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for function in (wording.number, wording.duration, wording.percent, wording.byte_size, wording.counted):
        environment.filters[function.__name__] = function
    environment.filters |= {"thousands": "{:,}".format, "shortened": wording.shortened}
    environment.globals |= {"GLYPHS": wording.GLYPHS, "SOFTWARE": wording.SOFTWARE}
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
