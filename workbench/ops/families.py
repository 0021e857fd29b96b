"""What element-wise operators share, and what operators that normalise rows share."""

from abc import abstractmethod
from functools import reduce

import numpy as np

from workbench.core.bounds import CEILING, Range
from workbench.core.spec import Array, Shape, cast, wrap_axis
from workbench.ops.base import Operator


class Elementwise(Operator):
    """Each output element depends on the input elements at the same place."""

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        return shapes[:1]

    def spread(self, x: Range, *others: Array) -> Range:
        # A range of a few ULP is too narrow to hold a turning point that matters.
        values = [self.exact(point, *others) for point in (x.low, x.high)]
        return Range(reduce(np.fmin, values), reduce(np.fmax, values), x.arithmetic)

    @property
    def works_in_place(self) -> bool:
        return True


class Normalizer(Operator):
    """Scales or shifts each row along `axis` so that some total of it comes to 1."""

    axis: int

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        wrap_axis(self.axis, shapes[0])
        return shapes[:1]

    def row_axes(self, shape: Shape) -> tuple[int, ...]:
        return (wrap_axis(self.axis, shape),)

    def axes_in(self, shape: Shape) -> range:
        axis = wrap_axis(self.axis, shape)
        return range(axis, axis + 1)

    def scale(self, x: Array) -> Array:
        largest: Array = np.fmax.reduce(np.abs(self.exact(x)), self.axis, keepdims=True)
        return largest

    @property
    def shares_row_factor(self) -> bool:
        return True

    @property
    def works_in_place(self) -> bool:
        return True

    @abstractmethod
    def row_total(self, y: Array) -> tuple[str, Array]:
        """What is totalled, in words, and the total of each row."""

    def rescaled(self, y: Array, factor: float) -> Array:
        """`y` with each row's total multiplied by `factor`."""
        return y * factor

    def broken_rows(self, reference: Array, output: Array, dtype: str) -> tuple[Array, str] | None:
        """Elements can each be within an ULP while their row is useless, as when all round to zero."""
        name, total = self.row_total(output)
        if not (np.abs(total - 1) > CEILING).any():
            return None
        least, usual, most = (
            self.row_total(cast(self.rescaled(reference, factor), dtype).astype(np.float64))[1]
            for factor in (1 - CEILING, 1, 1 + CEILING)
        )
        broken = ((total < least) | (total > most)) & (np.abs(total - 1) > CEILING) & (most > _NEGLIGIBLE)
        if not broken.any():
            return None
        return broken, f"its row's {name} is {total[broken][0]:.4g}, and the reference's is {usual[broken][0]:.4g}"


_NEGLIGIBLE = 1e-3  # epsilon can leave an L2 row so small that flushing it loses nothing
