"""Renders the HTML templates. Everything that goes in is escaped."""

import base64
import gzip
from functools import cache
from typing import Any

import jinja2

from workbench.views import wording


def _packed(html: str) -> str:
    """For the report's script to unpack: rows repeat themselves so much that they shrink about tenfold."""
    return base64.b64encode(gzip.compress(html.encode(errors="replace"), compresslevel=6, mtime=0)).decode()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("workbench.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("number", "duration", "percent", "byte_size", "counted", "decibels", "signal_to_noise"):
        environment.filters[name] = getattr(wording, name)
    environment.filters |= {"thousands": "{:,}".format, "shortened": wording.shortened, "packed": _packed}
    environment.globals |= {
        "GLYPHS": wording.GLYPHS,
        "SHORT_DTYPES": wording.SHORT_DTYPES,
        "SOFTWARE": wording.SOFTWARE,
        "explained": wording.explained,
    }
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
