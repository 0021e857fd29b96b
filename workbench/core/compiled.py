"""Loops that numba compiles, where numpy would make many passes over a block and queue for the interpreter at each.

Loading numba takes as long as judging tens of millions of elements without it. So a process starts on numpy, and
turns to these loops once it has had enough work to expect more.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, cast

from workbench.core.spec import Array

P = ParamSpec("P")
R = TypeVar("R")

_ENOUGH_ELEMENTS = 2**23
_ENOUGH_ALONE = 2**26  # in one job, which then repays the wait by itself
_SMALL_JOB = 2**16  # takes numpy no longer than the rest of a check


class Workload:
    """Of this process."""

    elements = 0
    compiles = False

    @classmethod
    def expect(cls, elements: int) -> None:
        """Call this before a job. It decides whether that job and all later ones use the loops."""
        if elements > _SMALL_JOB:
            cls.compiles = (cls.elements >= _ENOUGH_ELEMENTS or elements >= _ENOUGH_ALONE) and _numba_loads()
            cls.elements += elements


@cache
def _numba_loads() -> bool:
    """It refuses a numpy that is newer than it knows. That must cost speed, and not verdicts."""
    with suppress(ImportError):
        import numba

        return not vars(numba.config)["DISABLE_JIT"]
    return False


def read_only(array: Array) -> Array:
    """For a loop's inputs. numba would compile it again for each mix of writable and read-only ones."""
    view = array.view()
    view.flags.writeable = False
    return view


def loop(function: Callable[P, R]) -> Callable[P, R]:
    """Compiles `function` at its first call. It runs without the interpreter's lock, and may add in any order."""

    @cache
    def compiled() -> Callable[P, R]:
        import numba

        dispatcher: Any = numba.njit(function, nogil=True, error_model="numpy", fastmath={"reassoc"})
        with suppress(RuntimeError):  # no folder is writable
            dispatcher.enable_caching()
        return cast(Callable[P, R], dispatcher)

    return wraps(function)(lambda *args, **named: compiled()(*args, **named))
