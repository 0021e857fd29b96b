"""The kinds of flag that the commands share."""

from collections.abc import Iterable
from typing import Annotated

from cyclopts import Parameter

from workbench.core.errors import ArgumentError

Switch = Annotated[bool, Parameter(negative=())]
Repeated = Annotated[list[str] | None, Parameter(json_list=False, negative=())]
Several = Annotated[list[str] | None, Parameter(consume_multiple=True, json_list=False, negative=())]
DeviceFlag = Annotated[
    str | None,
    Parameter(help="A number from `workbench devices`, part of a name, adb, adb:SERIAL or ssh://user@board."),
]


def split_commas(words: list[str] | None) -> list[str] | None:
    """So that `f16,f32` and `f16, f32` mean `f16 f32`."""
    return words and [part for word in words for part in word.split(",") if part.strip()]


def pairs(flag: str, words: Iterable[str] | None, bare: bool = False) -> dict[str, str]:
    """From repeated `--flag name=value`. With `bare`, a name alone is allowed."""
    found: dict[str, str] = {}
    for word in words or ():
        name, equals, value = (part.strip() for part in word.partition("="))
        if not name or not (equals or bare):
            raise ArgumentError(f"Write {flag} as name=value, not {word!r}.")
        if name in found:
            raise ArgumentError(f"{flag} {name} is given twice.")
        found[name] = value if equals else "1"
    return found
