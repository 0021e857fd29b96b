"""Named, seeded inputs. Each makes F32 values, which a case then casts to its dtype."""

from collections.abc import Callable

import numpy as np

from workbench.core.errors import unknown
from workbench.core.spec import Array, Shape

Random = np.random.Generator
Pattern = Callable[[Random, int, int], Array]  # (generator, rows, length) -> rows × length

_SPECIAL = np.array(
    [0.0, -0.0, 1, -1, 2, -14, -20, 21, 30, 88, 90, -90, 95, 500, -500, 2000, 65504, -65504, 6.1e-5, 6e-8, 1e-20],
    np.float32,
)
_EXTREME = np.array([1e20, -1e20, 3.4e38, -3.4e38, 1.2e-38, 1e-42, np.inf, -np.inf, np.nan], np.float32)


def _normal(random: Random, rows: int, length: int) -> Array:
    """Standard normal."""
    return random.standard_normal((rows, length), np.float32)


def _uniform(random: Random, rows: int, length: int) -> Array:
    """Uniform in [-10, 10]."""
    return random.random((rows, length), np.float32) * 20 - 10


def _wide(random: Random, rows: int, length: int) -> Array:
    """Normal with σ = 30."""
    return _normal(random, rows, length) * 30


def _tiny(random: Random, rows: int, length: int) -> Array:
    """Normal with σ = 1e-4, around the smallest normal F16."""
    return _normal(random, rows, length) * 1e-4


def _constant(random: Random, rows: int, length: int) -> Array:
    """All threes: flat rows, on which F16 sums stick or overflow."""
    return np.full((rows, length), 3, np.float32)


def _masked(random: Random, rows: int, length: int) -> Array:
    """Normal, with the end of each row set to -inf as in causal attention."""
    visible = random.integers(1, length + 1, (rows, 1))
    return np.where(np.arange(length) < visible, _normal(random, rows, length), np.float32(-np.inf))


def _special(random: Random, rows: int, length: int) -> Array:
    """Values at which exp and F16 overflow; every third row adds F32's extremes, infinities and NaN."""
    x = np.resize(random.permutation(_SPECIAL), (rows, length))
    for row in range(2, rows, 3)[:64] if rows > 2 else [rows - 1]:
        count = min(length // 2, len(_EXTREME) if row <= 2 else 1)
        x[row, random.choice(length, count, replace=False)] = random.permutation(_EXTREME)[:count]
    return x


def _offset(random: Random, rows: int, length: int) -> Array:
    """Normal around -200 and +200, row by row in turn."""
    return _normal(random, rows, length) + np.resize(np.array([-200, 200], np.float32), (rows, 1))


def _spike(random: Random, rows: int, length: int) -> Array:
    """Normal, with one dominant value in each row: last, first, or on either side of a power of two."""
    edges = [(1 << bit) + side for bit in range(length.bit_length() - 1, 1, -1) for side in (0, -1)]
    places = np.minimum([length - 1, 0, *edges], length - 1)
    x = _normal(random, rows, length)
    turn, place = np.divmod(np.arange(rows), len(places))
    x[np.arange(rows), places[place]] = np.array([24, 16, 100])[(place + turn) % 3]  # each place meets each height
    return x


PATTERNS: dict[str, Pattern] = {
    pattern.__name__.lstrip("_"): pattern
    for pattern in (_normal, _uniform, _wide, _tiny, _constant, _masked, _special, _offset, _spike)
}


def parse_pattern(name: object) -> str:
    key = str(name).strip().lower()
    if key not in PATTERNS:
        raise unknown("input pattern", name, PATTERNS)
    return key


def generate(name: str, shape: Shape, random: Random, axis: int = -1) -> Array:
    """The pattern `name`, with its rows laid along `axis`."""
    pattern, x = PATTERNS[parse_pattern(name)], np.empty(shape, np.float32)
    if x.size:
        rows = np.moveaxis(np.atleast_1d(x), axis, -1)
        rows[...] = pattern(random, x.size // rows.shape[-1], rows.shape[-1]).reshape(rows.shape)
    return x
