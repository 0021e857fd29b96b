"""The kinds of flag that the commands share."""

from typing import Annotated

from cyclopts import Parameter

Switch = Annotated[bool, Parameter(negative=())]
Repeated = Annotated[list[str] | None, Parameter(json_list=False, negative=())]
Several = Annotated[list[str] | None, Parameter(consume_multiple=True, json_list=False, negative=())]


def split_commas(words: list[str] | None) -> list[str] | None:
    """So that `f16,f32` and `f16, f32` mean `f16 f32`."""
    return words and [part for word in words for part in word.split(",") if part.strip()]
