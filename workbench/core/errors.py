"""The errors that the package raises."""

import functools
import inspect
import itertools
import traceback
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_PACKAGE = Path(__file__).parents[1]


class WorkbenchError(Exception):
    """Base of every error that the package raises."""


class ArgumentError(WorkbenchError, ValueError):
    """An argument is wrong. The message names the value and what was expected."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows: the user's own lines and the message, without the frames of this package."""
        frames = traceback.extract_tb(self.__traceback__)[1:]  # the first is IPython's
        own = itertools.takewhile(lambda frame: not Path(frame.filename).is_relative_to(_PACKAGE), frames)
        cause = traceback.format_exception(self.__cause__) if self.__cause__ else []
        lines = [*map(str.rstrip, cause), *(f"Line {frame.lineno}: {frame.line}" for frame in own)]
        return [*lines, f"{type(self).__name__}: {self}"]


class KeywordError(ArgumentError, TypeError):
    """A function has no argument of this name."""


class DeviceError(WorkbenchError):
    """The driver is missing, reported an error, or cannot do what was asked."""


class RunTimeoutError(DeviceError):
    """One run of a shader took longer than its time-out."""


class LostContextError(DeviceError):
    """The GPU was reset."""


class CompileError(DeviceError):
    """The driver refused a shader."""


def unknown(what: str, given: object, choices: Iterable[str]) -> ArgumentError:
    """The error for a name that is not among `choices`."""
    names = list(choices)
    close = get_close_matches(str(given).lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return ArgumentError(f"Unknown {what} {given!r}.{hint} Choose from: {', '.join(names)}.")


def suggests_keywords(function: Callable[P, T]) -> Callable[P, T]:
    """Answers a keyword that `function` lacks with the nearest one, as `shapes` for `shape`."""
    parameters = inspect.signature(function).parameters.values()
    known = [each.name for each in parameters if each.kind is not each.VAR_POSITIONAL]

    @functools.wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
        if strangers := keywords.keys() - known:
            raise KeywordError(f"{function.__name__}: {unknown('argument', min(strangers), known)}")
        return function(*arguments, **keywords)

    return checked
