"""Makes operators frozen, validated values."""

import dataclasses
import functools
from typing import Annotated, Any, TypeVar, dataclass_transform

import numpy as np
import pydantic

from workbench.core.errors import ArgumentError
from workbench.core.ulp import F32

T = TypeVar("T")


def _finite_in_f32(value: float) -> float:
    if not abs(value) < F32.overflow:
        raise ValueError("it must be a finite number within float32's range")
    return value + 0.0  # -0.0 equals 0.0, so it must also serialise like it


def _not_a_bool(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        raise ValueError("it must be a number")
    return value.item() if isinstance(value, np.integer) else value  # pydantic would take it through a float


Real = Annotated[float, pydantic.BeforeValidator(_not_a_bool), pydantic.AfterValidator(_finite_in_f32)]
Whole = Annotated[int, pydantic.BeforeValidator(_not_a_bool)]


def f32(value: float) -> float:
    """A parameter as shaders and references both see it."""
    return float(np.float32(value))


def _explain(cls: type, error: pydantic.ValidationError) -> str:
    names = [field.name for field in dataclasses.fields(cls)]
    problems = []
    for problem in error.errors(include_url=False):
        key = problem["loc"][0] if problem["loc"] else None
        name = names[key] if isinstance(key, int) and key < len(names) else key
        message = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if problem["type"].startswith("unexpected"):
            problems.append(f"there is no parameter {name!r}; it takes {', '.join(names) or 'none'}")
        elif problem["type"].startswith("missing"):
            problems.append(f"{name} is required")
        else:
            problems.append(message if name is None else f"{name}={problem['input']!r}: {message}")
    return f"{cls.__name__}: {'; '.join(problems)}."


@dataclass_transform(frozen_default=True)
def operator(cls: type[T]) -> type[T]:
    """A frozen pydantic dataclass whose bad arguments raise `ArgumentError`."""
    config = pydantic.ConfigDict(extra="forbid", arbitrary_types_allowed=True)
    model: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=config)
    validate = model.__init__

    @functools.wraps(validate)
    def initialise(self: Any, *args: Any, **kwargs: Any) -> None:
        try:
            validate(self, *args, **kwargs)
        except pydantic.ValidationError as error:
            raise ArgumentError(_explain(type(self), error)) from None

    model.__init__ = initialise
    return model  # type: ignore[no-any-return]
