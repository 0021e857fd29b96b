"""What matrix products and convolutions share: their reference, their bounds and their test inputs."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Collection, Sequence

import numpy as np

from workbench.core.blocks import BLOCK_ELEMENTS, Block, Place
from workbench.core.bounds import Range
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array, Arrays, Shape, ceil_div
from workbench.core.ulp import F32, Format
from workbench.ops.base import Operator
from workbench.ops.errors import ErrorModel
from workbench.ops.kernels.product.schedule import MOST_TERMS

_OPERAND_ELEMENTS = 2**21  # of both factors of one block
_PRODUCT_ULPS = 4  # the product, and the three additions of a dot(vec4) before it joins a wider sum


class SumOfProducts(Operator):
    """alpha × Σ a b + beta × bias. The operands of a block are two factors for `contract`, then any bias."""

    @abstractmethod
    def contract(self, a: Array, b: Array) -> Array:
        """The sums of products."""

    @abstractmethod
    def terms(self, a: Array, b: Array) -> int:
        """The products in each sum."""

    @abstractmethod
    def separate_sums(self, operands: Arrays, shape: Shape, place: Place) -> tuple[Arrays, Shape]:
        """As `ErrorModel.gathered`: each sum gets a copy of its own two factors."""

    @property
    def coefficients(self) -> tuple[float, float]:
        """alpha and beta, rounded to F32."""
        return 1.0, 1.0

    def require_arity(self, count: int) -> None:
        if hasattr(self, "bias") and count in (2, 3) and count != len(self.input_names):
            raise ArgumentError(
                f"{self.label} takes {', '.join(self.input_names)}, and got {count} inputs. "
                f"Make it with bias={count == 3} to run it {'with' if count == 3 else 'without'} a third."
            )
        super().require_arity(count)

    def _combined(self, sums: Array, bias: Sequence[Array], power: int = 0) -> Array:
        """alpha × sums + beta × bias. With a `power`, of the magnitudes of alpha and beta to that power."""
        alpha, beta = (abs(weight) ** power if power else weight for weight in self.coefficients)
        result = np.asarray(sums if alpha == 1 else alpha * sums)
        return np.asarray(result + beta * bias[0]) if bias and beta else result

    def exact(self, a: Array, b: Array, *bias: Array) -> Array:
        return self._combined(self.contract(a, b), bias)

    def magnitude(self, a: Array, b: Array, *bias: Array) -> Array:
        # Only its exponent is used, so F32 will do, at half the cost.
        sizes = self.contract(*(np.abs(factor, dtype=np.float32) for factor in (a, b)))
        return self._combined(sizes.astype(np.float64), [np.abs(c) for c in bias], power=1)

    def scale(self, a: Array, b: Array, *bias: Array) -> Array:
        """The size that a sum of these terms has when their signs are random, or the output if that is larger.

        The sum of magnitudes would not do: it outgrows the output, until it permits an output of zeros.
        """
        usual = np.sqrt(self._combined(self.contract(a * a, b * b), [c * c for c in bias], power=2))
        # A sum of very few terms can be tiny by chance, and is still read beside its neighbours.
        telling = usual[(usual > 0) & (usual < np.inf)]
        return np.asarray(
            np.maximum(np.abs(self.exact(a, b, *bias)), usual).clip(np.median(telling) if telling.size else 0)
        )

    @property
    def errors(self) -> ErrorModel:
        return ErrorModel(accurate_gap=self._accurate_gap, underflow=self._underflow, gathered=self._gathered)

    def _gathered(self, operands: Arrays, shape: Shape, place: Place) -> tuple[Arrays, Shape] | None:
        few = place[0].size * self.terms(*operands[:2]) <= _OPERAND_ELEMENTS
        return self.separate_sums(operands, shape, place) if few else None

    def _underflow(self, computed_in: Format, *operands: Array) -> Array:
        """Any product may be flushed. Their signs differ, so the losses add like noise."""
        return np.array(4 * math.sqrt(self.terms(*operands[:2])) * computed_in.tiny * max(1, abs(self.coefficients[0])))

    def _accurate_gap(self, storage: Format, *operands: Array) -> Array:
        """Each product and partial sum is an F32 result, which may be flushed if it is subnormal."""
        return np.array(2 * self.terms(*operands[:2]) * F32.tiny * abs(self.coefficients[0]))

    def formulas(self, a: Range, b: Range, *bias: Range) -> Sequence[Range]:
        """Each product is rounded, or fused, and the products and the bias are added in any order."""
        arithmetic, (alpha, beta), count = a.arithmetic, self.coefficients, self.terms(a.low, b.low)
        terms = arithmetic.contracted(a, b, self.contract)
        # alpha is rounded, and so is its product with a factor, with each term or with the sum.
        total = arithmetic.accumulated(terms, count, ulps=_PRODUCT_ULPS + 2 * (alpha != 1))
        if alpha != 1:
            total = (total if alpha > 0 else -total).monotone(lambda end: end * abs(alpha))
            total = total.widened(absolute=arithmetic.format.tiny * math.sqrt(count))
        if not (bias and beta):
            return [total]
        # If the sum starts from the bias, that is in every partial sum.
        added = bias[0] if beta == 1 else bias[0] * beta
        return [(total + added).widened(absolute=arithmetic.carrying_error(added.magnitude, count))]


def require_summable(terms: int) -> None:
    if terms > MOST_TERMS:
        raise ArgumentError(f"A sum of {terms:,} products is past the limit of {MOST_TERMS:,}.")


def balanced_blocks(
    shape: Shape, uncut_axes: Collection[int], terms: int, factors: Sequence[Collection[int]]
) -> list[Block]:
    """Blocks that are near square, so that BLAS does much work on small operands.

    `factors` gives, for each of the two, the axes of the output along which it changes.
    """
    if 0 in shape:
        return []
    steps, free = list(shape), [axis for axis in range(len(shape)) if axis not in uncut_axes]

    def lines(axes: Collection[int]) -> int:
        return math.prod(steps[axis] for axis in axes)

    # Where the axes that cannot be cut are past the budget on their own, more blocks would only repeat them.
    budget = max(_OPERAND_ELEMENTS // max(1, terms), 2 * sum(lines({*axes} - {*free}) for axes in factors))
    while lines(range(len(shape))) > BLOCK_ELEMENTS or sum(map(lines, factors)) > budget:
        # Cut the larger factor, and its slowest axis first.
        shares = {axis: sum(lines(axes) for axes in factors if axis in axes) for axis in free if steps[axis] > 1}
        if not shares:
            break
        axis = max(shares, key=shares.__getitem__)
        steps[axis] = ceil_div(steps[axis], 2)
    cuts = [[slice(i, min(n, i + step)) for i in range(0, n, step)] for n, step in zip(shape, steps, strict=True)]
    return list(itertools.product(*cuts))


def random_weights(shape: Shape, pattern: str, random: np.random.Generator, terms: int) -> Array:
    """Uniform within ±1/√terms, as layers are initialised. Beside `constant` they are constant, so that sums grow."""
    if pattern == "constant":
        return np.full(shape, 0.1, np.float32)
    return np.asarray((2 * random.random(shape, np.float32) - 1) / math.sqrt(max(1, terms)), np.float32)
