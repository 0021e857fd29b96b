"""Matrix products: batched matmul, GEMM and fully connected."""

import math
from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from workbench.core import patterns
from workbench.core.blocks import Block, Place, as_float64, gather, take
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array, Arrays, Shape
from workbench.ops.errors import ErrorModel
from workbench.ops.faults.products import matmul_faults
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.product.factors import Matrices
from workbench.ops.kernels.product.passes import Product
from workbench.ops.kernels.stages import Operand
from workbench.ops.linear.products import SumOfProducts, balanced_blocks, random_weights, require_summable
from workbench.ops.parameters import Real, f32, operator

# Rows, K and columns: on both sides of 4 and of a tile, with the short sums that show a loss of precision.
_DEFAULT_SIZES = ((3, 5, 7), (16, 16, 16), (33, 63, 65), (64, 64, 128), (1, 1000, 10), (130, 260, 132))


@dataclass(frozen=True)
class _Layout:
    """The inputs as `numpy.matmul` takes them: each reshaped to `a` or `b`, then transposed where it says."""

    a: Shape
    b: Shape
    transpose_a: bool = False
    transpose_b: bool = False

    @property
    def matrices(self) -> tuple[Shape, Shape]:
        """The shapes as stored, with a vector made a row on the left and a column on the right."""
        return self.a if len(self.a) > 1 else (1, *self.a), self.b if len(self.b) > 1 else (*self.b, 1)

    @property
    def depths(self) -> tuple[int, int]:
        a, b = self.matrices
        return a[-2 if self.transpose_a else -1], b[-1 if self.transpose_b else -2]

    @property
    def batch_shape(self) -> Shape:
        return np.broadcast_shapes(self.a[:-2], self.b[:-2])

    @property
    def output(self) -> Shape:
        rows = self.a[-1:] if self.transpose_a else self.a[-2:-1]
        columns = self.b[-2:-1] if self.transpose_b else self.b[1:][-1:]
        return self.batch_shape + rows + columns


class _MatrixProduct(SumOfProducts):
    @abstractmethod
    def layout(self, a: Shape, b: Shape) -> _Layout: ...

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        a, b, *bias = shapes
        names = self.input_names
        given = f"{names[0]} has shape {a} and {names[1]} has shape {b}"
        if not a or not b:
            raise ArgumentError(f"{given}. Each needs at least one axis.")
        layout = self.layout(a, b)
        if layout.depths[0] != layout.depths[1]:
            raise ArgumentError(
                f"{given}, so {self.label} would sum over {layout.depths[0]} values of one "
                f"and {layout.depths[1]} of the other. They must match."
            )
        require_summable(layout.depths[0])
        try:
            shape = layout.output
        except ValueError:
            raise ArgumentError(f"{given}. Their axes before the last two do not broadcast.") from None
        for own in bias:
            if len(own) > len(shape) or any(n not in (1, m) for n, m in zip(own[::-1], shape[::-1], strict=False)):
                raise ArgumentError(f"{names[2]} has shape {own}, which does not broadcast to the product's {shape}.")
        return (shape,)

    def blocks(self, inputs: Arrays, shape: Shape, uncut_axes: Collection[int]) -> list[Block]:
        layout = self.layout(inputs[0].shape, inputs[1].shape)
        batch = len(layout.batch_shape)
        rows = range(batch, batch + (len(layout.a) > 1))
        stacked = [
            [batch - back for back, length in enumerate(own[-3::-1], 1) if length > 1] for own in (layout.a, layout.b)
        ]
        factors = [*stacked[0], *rows], [*stacked[1], *range(rows.stop, len(shape))]
        return balanced_blocks(shape, uncut_axes, layout.depths[0], factors)

    def operands(self, inputs: Arrays, block: Block) -> Arrays:
        layout = self.layout(inputs[0].shape, inputs[1].shape)
        a, b = inputs[0].reshape(layout.a), inputs[1].reshape(layout.b)
        batch, own, every = block[: len(layout.batch_shape)], block[len(layout.batch_shape) :], slice(None)
        if a.ndim > 1:
            a = take(a.mT if layout.transpose_a else a, (*batch, own[0], every))
        if b.ndim > 1:
            b = take(b.mT if layout.transpose_b else b, (*batch, every, own[-1]))
        return tuple(as_float64(part) for part in (a, b, *(take(c, block) for c in inputs[2:])))

    def separate_sums(self, operands: Arrays, shape: Shape, place: Place) -> tuple[Arrays, Shape]:
        a, b, *bias = operands
        columns = b.mT if b.ndim > 1 else b
        if a.ndim > 1 and b.ndim > 1:
            a, columns = a[..., :, None, :], columns[..., None, :, :]
        rows, columns = (gather(factor, (*shape, a.shape[-1]), place) for factor in (a, columns))
        added = (gather(c, shape, place)[:, None, None] for c in bias)
        return (rows[:, None, :], columns[:, :, None], *added), (len(rows), 1, 1)

    def contract(self, a: Array, b: Array) -> Array:
        if a.ndim > 2 and b.ndim > 1 and math.prod(b.shape[:-2]) == 1:  # one call of BLAS rather than many
            rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
            return np.asarray(rows @ b.reshape(b.shape[-2:])).reshape(*a.shape[:-1], b.shape[-1])
        return np.asarray(a @ b)

    def terms(self, a: Array, b: Array) -> int:
        return int(a.shape[-1])

    @property
    def errors(self) -> ErrorModel:
        return replace(super().errors, faults=matmul_faults)

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        first, (second, *bias), (alpha, beta) = pipeline.stored(), operands, self.coefficients
        layout = self.layout(first.spec.shape, second.spec.shape)
        (a, b), batch_shape = layout.matrices, layout.batch_shape
        if math.prod(b[:-2]) == 1 and not layout.transpose_a:  # a stack times one matrix is one tall product
            a, b, batch_shape = (math.prod(a[:-1]), a[-1]), b[-2:], ()
        left = Matrices(first.reshaped(a), not layout.transpose_a, batch_shape)
        right = Matrices(second.reshaped(b), layout.transpose_b, batch_shape)
        if right.lines == 1:  # one column is stored like one row, and rows are written four columns at a time
            left, right = right, left
        Product(left, right, bias[0] if bias and beta else None, alpha, beta).lower(pipeline, layout.output)

    # Test cases

    @property
    def _transposes(self) -> tuple[bool, bool]:
        return False, False

    def default_shapes(self) -> Sequence[tuple[Shape, ...]]:
        a, b = (-1 if transposed else 1 for transposed in self._transposes)
        return [((rows, depth)[::a], (depth, columns)[::b]) for rows, depth, columns in _DEFAULT_SIZES]

    def input_shapes(self, *given: Shape) -> tuple[Shape, ...]:
        """Left out, the second factor has as many columns as the sums have terms, up to 64; the bias is one row."""
        transpose_a, transpose_b = self._transposes
        if len(given) == 1:
            depth = (given[0] or (1,))[-2 if transpose_a and len(given[0]) > 1 else -1]
            given += ((depth, min(depth, 64))[:: -1 if transpose_b else 1],)
        return given + (given[1][:1] if transpose_b else given[1][-1:],) * (len(self.input_names) - len(given))

    def generate(self, position: int, shape: Shape, pattern: str, random: np.random.Generator) -> Array:
        """The pattern's rows run along the sums."""
        transpose_a, transpose_b = self._transposes
        if position == 0:
            return patterns.generate(pattern, shape, random, -2 if transpose_a and len(shape) > 1 else -1)
        if position == 1:
            return random_weights(shape, pattern, random, shape[-1 if transpose_b or len(shape) == 1 else -2])
        return super().generate(position, shape, pattern, random)


@operator
class MatMul(_MatrixProduct):
    """a @ b, as in numpy: leading axes broadcast, and a vector is a row on the left and a column on the right.

    wb.check(wb.MatMul(), shape="8x64; 64x16")
    """

    kind: ClassVar[str] = "matmul"

    @property
    def input_names(self) -> tuple[str, ...]:
        return "a", "b"

    def layout(self, a: Shape, b: Shape) -> _Layout:
        return _Layout(a, b)

    def default_shapes(self) -> Sequence[tuple[Shape, ...]]:
        return [*super().default_shapes(), ((2, 1, 25, 32), (3, 32, 25))]


@operator
class Gemm(_MatrixProduct):
    """alpha × a @ b + beta × c, where `b` is a matrix and `c` broadcasts to the product.

        wb.check(wb.Gemm(transpose_b=True), shape="8x64; 16x64; 16")

    `a` may also be a vector or a stack of matrices, and a transpose swaps the last two axes.
    With `bias=False` there is no `c`. With beta 0 it is not read, so its NaNs do not reach the output.
    """

    kind: ClassVar[str] = "gemm"

    alpha: Real = 1.0
    beta: Real = 1.0
    transpose_a: bool = False
    transpose_b: bool = False
    bias: bool = True

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("a", "b", "c")[: 2 + self.bias]

    @property
    def coefficients(self) -> tuple[float, float]:
        return f32(self.alpha), f32(self.beta)

    @property
    def _transposes(self) -> tuple[bool, bool]:
        return self.transpose_a, self.transpose_b

    def layout(self, a: Shape, b: Shape) -> _Layout:
        if len(b) != 2:
            raise ArgumentError(f"b has shape {b}, and gemm needs a matrix. wb.MatMul takes vectors and stacks.")
        return _Layout(a, b, self.transpose_a and len(a) > 1, self.transpose_b)


@operator
class FullyConnected(_MatrixProduct):
    """x @ weights.T + bias, with weights of shape (outputs, features), or (features, outputs) if not transposed.

        wb.check(wb.FullyConnected(), shape="8x64; 16x64; 16")

    It sums over the last axis of `x` if that has the features, and else over all axes but the first, flattened.
    """

    kind: ClassVar[str] = "fully_connected"

    bias: bool = True
    transpose_weights: bool = True

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("x", "weights", "bias")[: 2 + self.bias]

    @property
    def _transposes(self) -> tuple[bool, bool]:
        return False, self.transpose_weights

    def layout(self, a: Shape, b: Shape) -> _Layout:
        if len(b) != 2:
            raise ArgumentError(f"weights has shape {b}, and fully_connected needs a matrix.")
        features = b[self.transpose_weights]
        flattens = len(a) > 2 and a[-1] != features == math.prod(a[1:])
        return _Layout((a[0], features) if flattens else a, b, transpose_b=self.transpose_weights)
