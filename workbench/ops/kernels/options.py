"""The choices that shape a plan without changing its mathematics."""

import json
import math
import operator
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.core.errors import ArgumentError
from workbench.core.plan import Limits
from workbench.core.spec import Shape

_MOST_HELD = 32


@dataclass(frozen=True)
class Schedule:
    """How work is laid over invocations. Whatever is None is chosen from the shape, the target and the limits."""

    local_size: int | None = None  # invocations in a work group
    lanes: int | None = None  # invocations that share a row; a power of two
    held: int | None = None  # groups of four elements that an invocation keeps in registers
    parked: int | None = None  # further groups of four that it keeps in shared memory
    split: bool | None = None  # spread each row over several groups, in two or three passes
    via_shared: bool | None = None  # pass short rows through shared memory
    subgroups: bool | None = None  # reduce with subgroup shuffles, where the device has them

    def __post_init__(self) -> None:
        for name, least, most in (
            ("local_size", 1, 2**16),
            ("lanes", 1, 2**16),
            ("held", 0, _MOST_HELD),
            ("parked", 0, _MOST_HELD),
        ):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and least <= value <= most):
                raise ArgumentError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
        if self.lanes and self.lanes & (self.lanes - 1):
            raise ArgumentError(f"lanes must be a power of two, not {self.lanes}.")

    def with_local_size(self, hint: Any) -> "Schedule":
        """Apply a local-size hint: one number, or up to three whose product counts."""
        if hint is None:
            return self
        try:
            sizes = [operator.index(size) for size in (hint if isinstance(hint, tuple | list) else [hint])]
        except TypeError:
            sizes = []
        if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
            raise ArgumentError(f"local_size must be a positive whole number, or up to three of them, not {hint!r}.")
        return replace(self, local_size=math.prod(sizes))

    def __str__(self) -> str:
        """The settings that are not None, as JSON; empty for the default schedule."""
        chosen = {name: value for name, value in vars(self).items() if value is not None}
        return json.dumps(chosen, separators=(",", ":")) if chosen else ""


Window = tuple[range, ...]


@dataclass(frozen=True)
class Options:
    math: str = "careful"
    limits: Limits = field(default_factory=Limits)
    target: str = "mobile"
    schedule: Schedule = field(default_factory=Schedule)
    window: Window | None = None  # the positions along each axis of the output that are written
    staged: bool = False
    in_place: bool = False  # the output overwrites an input

    @property
    def rounds_each_step(self) -> bool:
        """Whether F16 arithmetic is emulated, which makes each operation a dozen."""
        return self.math in ("mixed", "half")

    @property
    def shares_scalars(self) -> bool:
        """Whether shuffles and shared arrays of floats may be used. NVIDIA miscompiles both in a mediump shader."""
        return self.math != "mediump"

    @property
    def most_invocations(self) -> int:
        return min(self.limits.max_invocations, self.limits.max_local_size[0])

    def local_size(self, default: int) -> int:
        """The schedule's local size, or else `default` as far as the device allows."""
        asked = self.schedule.local_size
        if asked is not None and asked > self.most_invocations:
            raise ArgumentError(f"local_size {asked} is past this device's limit of {self.most_invocations}.")
        return asked or min(default, 1 << (self.most_invocations.bit_length() - 1))


def parse_window(window: Any, shape: Shape) -> Window:
    """The positions that the numpy index `window` picks along each axis, ascending."""
    parts = list(window) if isinstance(window, tuple) else [window]
    dots = next((i for i, part in enumerate(parts) if part is Ellipsis), None)
    if dots is not None:
        parts[dots : dots + 1] = [slice(None)] * (len(shape) - len(parts) + 1)
    if len(parts) > len(shape):
        raise ArgumentError(f"The window {window!r} has more axes than shape {shape}.")
    parts += [slice(None)] * (len(shape) - len(parts))
    try:
        picked = [range(length)[part] for length, part in zip(shape, parts, strict=True)]
    except (TypeError, ValueError, IndexError) as error:
        raise ArgumentError(
            f"The window {window!r} does not fit shape {shape} ({error}). Use slices or integers, as in np.s_[2:4]."
        ) from None
    return tuple(range(p, p + 1) if isinstance(p, int) else p[::-1] if p.step < 0 else p for p in picked)
