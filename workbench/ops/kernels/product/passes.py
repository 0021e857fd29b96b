"""Passes of the product skeleton, which serves matrix products and convolutions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from workbench.core.plan import Pass
from workbench.core.spec import Shape, TensorSpec, ceil_div
from workbench.ops.kernels.kernel import Access, Box, KernelBuilder
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.product.factors import Matrices, Patches, PatchesChannelsLast, Sizes, on_quads
from workbench.ops.kernels.product.schedule import SMALL_WORK, Problem, choose_tiling, slab_length, slabs_at_once
from workbench.ops.kernels.product.tiling import LONGEST_RUN, Tiling
from workbench.ops.kernels.stages import Operand, size_declarations

_PLAIN_F16_TERMS = 2048  # an F32 sum of this many terms is within a quarter of an F16 ULP
_LARGE_WORK = 2**26  # multiply-adds from which sizes are compiled in as constants, and sums are carried less often


@dataclass(frozen=True)
class Product:
    """alpha × left × right + beta × bias, stored as images × batches × rows × positions."""

    left: Matrices | PatchesChannelsLast
    right: Matrices | Patches
    bias: Operand | None = None
    alpha: float = 1.0
    beta: float = 1.0
    bias_by_row: bool = False  # it has one value for each batch and row, which saves finding it by broadcasting

    def passes(self, kernel: KernelBuilder) -> list[Pass]:
        # As the kernel's source, the bias is broadcast like any stage's operand.
        return list(_Planner(self, replace(kernel, source=self.bias)).passes())

    def lower(self, pipeline: Pipeline, shape: Shape) -> None:
        pipeline.produce(shape, self.passes, reads=3 if self.bias else 2)


@dataclass(frozen=True)
class _Planner:
    """Boxes are batches × rows × columns. The columns are each image's positions, padded to whole quads."""

    product: Product
    kernel: KernelBuilder

    @cached_property
    def _shape(self) -> tuple[int, int, int, int]:
        """The output as images × batches × rows × positions."""
        left, right = self.product.left, self.product.right
        return right.images, math.prod(left.batch_shape), left.lines, right.lines

    @property
    def _padded(self) -> int:
        return ceil_div(self._shape[3], 4) * 4

    @cached_property
    def _whole(self) -> Box:
        """The least box around the elements that are wanted."""
        wanted = self.kernel.elements
        ends = zip(*(map(int, np.unravel_index(wanted[end], self._shape)) for end in (0, -1)), strict=True)
        extents, single = [], True
        for length, (first, last) in zip(self._shape, ends, strict=True):
            extents.append(range(first, last + 1) if single else range(length))
            single = single and first == last
        images, batches, rows, _ = extents
        return batches, rows, range(images[0] * self._padded, images[-1] * self._padded + self._shape[3])

    @property
    def _work(self) -> int:
        return self.kernel.size * self.product.left.depth

    @property
    def _generic(self) -> bool:
        """One software program serves every small size, since compiling there takes longer than most runs."""
        return self.kernel.options.target == "software" and self._work < SMALL_WORK

    def _bias_by(self, box: Box) -> str | None:
        """Along what the bias runs, where that saves finding each value by broadcasting."""
        bias, (_, _, rows, positions) = self.product.bias, self._shape
        if bias is None or positions == 1 or bias.spec.size == 1:
            return None
        if self.product.bias_by_row:
            on_rows = rows % 4 == 0 and on_quads(box[1]) and self._tiling.shares_left
            return "quad of rows" if on_rows else "row"
        by_column = bias.spec.size == bias.spec.shape[-1] == self.kernel.shape[-1] == positions
        return "column" if by_column and not self._straddles(box) else None

    @property
    def _careful_sums(self) -> bool:
        kernel = self.kernel
        return kernel.options.math == "careful" and (kernel.stores_f32 or self.product.left.depth > _PLAIN_F16_TERMS)

    @property
    def _longest_run(self) -> int:
        """Of the terms that a careful sum adds plainly."""
        if not self._careful_sums:
            return 0
        if not self.kernel.stores_f32:
            return _PLAIN_F16_TERMS // 2
        if self._generic or self._work < _LARGE_WORK:
            return 4
        # Rounding a product with alpha can double the error in ULPs.
        return LONGEST_RUN if abs(math.frexp(self.product.alpha)[0]) == 0.5 else LONGEST_RUN // 2

    @cached_property
    def _problem(self) -> Problem:
        (images, batches, rows, _), left, right = self._shape, self.product.left, self.product.right
        columns, ks = images * self._padded, range(left.depth)
        return Problem(
            options=self.kernel.options,
            batches=batches,
            rows=rows,
            columns=columns,
            terms=left.depth,
            itemsize=self.kernel.destination.spec.itemsize,
            longest_run=self._longest_run,
            left_quads_along=left.loader(range(rows), ks, vectors=True).quads_along,
            right_quads_along=right.loader(range(columns), ks, vectors=True).quads_along,
        )

    @cached_property
    def _tiling(self) -> Tiling:
        return choose_tiling(self._problem)

    @cached_property
    def _slab_length(self) -> int:
        images, batches, rows, _ = self._shape
        invocations = self._tiling.invocations(batches, rows, images * self._padded)
        return slab_length(self.kernel.options, invocations, self.product.left.depth, self._interleaves)

    @property
    def _interleaves(self) -> bool:
        """Whether neighbouring invocations take neighbouring values of k, as they should where a thin product's
        larger factor has k last. An F16 sum keeps its order."""
        options, right = self.kernel.options, self.product.right
        thin = not self._tiling.via_shared and isinstance(right, Matrices) and right.k_is_last
        return thin and options.target != "software" and options.math in ("careful", "highp")

    @cached_property
    def _stretches(self) -> list[range]:
        """The values of k for each dispatch. One line of a factor takes at most half a block, leaving room for more."""
        limits = self.kernel.options.limits
        halved = replace(self.kernel.options, limits=replace(limits, max_block_bytes=limits.max_block_bytes // 2))
        kernel, line = replace(self.kernel, options=halved), (range(1),) * 3
        return [ks for (ks,) in kernel.pieces((range(self.product.left.depth),), lambda ks: self._reads(line, ks[0]))]

    def _slabs(self, ks: range) -> int:
        return max(1, ceil_div(len(ks), self._slab_length))

    @cached_property
    def _slab_count(self) -> int:
        return sum(map(self._slabs, self._stretches))

    # What a box touches

    def _reads(self, box: Box, ks: range) -> list[Access]:
        reads = []
        for factor, lines in ((self.product.left, box[1]), (self.product.right, box[2])):
            whole = Access(factor.operand)
            reads.append(
                replace(whole, elements=factor.span(box[0], lines, ks)) if self.kernel.excess([whole]) else whole
            )
        return reads

    def _straddles(self, box: Box) -> bool:
        return self._generic or self._shape[3] % 4 != 0 or not on_quads(box[2])

    def _writes(self, box: Box) -> list[Access]:
        def index(end: int) -> int:
            image, position = divmod(box[2][end], self._padded)
            place = image, box[0][end], box[1][end], min(position, self._shape[3] - 1)
            return int(np.ravel_multi_index(place, self._shape))

        return self.kernel.accesses(range(index(0), index(-1) + 1), self._straddles(box))

    def _partials(self, box: Box) -> Operand:
        quads = self._slab_count * len(box[0]) * len(box[1]) * ceil_div(len(box[2]), 4)
        return Operand("partials", TensorSpec(4 * quads * (1 + self._careful_sums)))

    def _accesses(self, box: Box) -> list[Access]:
        reads = [read for ks in self._stretches for read in self._reads(box, ks)]
        return reads + self._writes(box) + ([Access(self._partials(box))] if self._slab_count > 1 else [])

    # Passes

    def passes(self) -> Iterator[Pass]:
        for box in self.kernel.pieces(self._whole, self._accesses):
            if self._slab_count == 1:
                yield self._multiply(box, self._stretches[0], 0, self._writes(box))
                continue
            partials, first_slab = self.kernel.temporary("partials", self._partials(box).spec), 0
            for ks in self._stretches:
                yield self._multiply(box, ks, first_slab, [Access(partials, writes=True)])
                first_slab += self._slabs(ks)
            local_size = self.kernel.options.local_size(64)
            groups = ceil_div(Tiling(1, 1).invocations(*map(len, box)), local_size)
            accesses, defines = [Access(partials), *self._writes(box)], {"local_size": local_size, "delivers": True}
            defines["at_once"] = slabs_at_once(self.kernel.options, self._slab_count)
            yield self._dispatch("product_slabs", box, accesses, groups, defines, {"slabs": self._slab_count})

    def _multiply(self, box: Box, ks: range, first_slab: int, writes: Sequence[Access]) -> Pass:
        left, right, tiling = self.product.left, self.product.right, self._tiling
        local_size = tiling.team if tiling.via_shared else self.kernel.options.local_size(64)
        groups = ceil_div(tiling.invocations(*map(len, box)) * self._slabs(ks), local_size)
        loaders = {
            "left": left.loader(box[1], ks, not self._generic and (left.k_is_last or tiling.rows > 1)),
            "right": right.loader(box[2], ks, not self._generic),
        }
        reads = [
            replace(read, gathered=not loader.quads_along)
            for read, loader in zip(self._reads(box, ks), loaders.values(), strict=True)
        ]
        defines = {"local_size": local_size, "delivers": self._slab_count == 1, "tiling": tiling, **loaders}
        interleaved = self._interleaves and self._slab_count > 1
        defines |= {"summation": self._problem.summation(tiling), "interleaved": interleaved}
        defines["reserved_quads"] = self._problem.reserved_quads(tiling)
        defines["one_step"] = tiling.via_shared and tiling.depth >= left.depth
        defines["unrolls_stores"] = self.kernel.options.target != "software" and defines["delivers"]
        # What the number of terms is known to be a multiple of.
        whole_steps = (
            len(ks) % tiling.depth == 0
            and (self._slabs(ks) == 1 or self._slab_length % tiling.depth == 0)
            and (not interleaved or tiling.depth == 4)
        )
        defines["k_unit"] = "terms" if self._generic or not on_quads(ks) else "steps" if whole_steps else "quads"
        sizes = left.sizes("left") | right.sizes("right")
        for side, read in zip(loaders, reads, strict=True):
            bound = read.elements or range(max(1, read.operand.spec.size))
            sizes[f"{side}_bound"] = bound[0], bound[-1]
        sizes |= {"tiles": tiling.counts(*map(len, box)), "k_range": (ks.start, ks.stop)}
        sizes |= {"slabs": self._slabs(ks), "first_slab": first_slab, "slab_length": self._slab_length}
        return self._dispatch("product", box, [*reads, *writes], groups, defines, sizes)

    def _dispatch(
        self, skeleton: str, box: Box, accesses: Sequence[Access], groups: int, defines: dict[str, Any], sizes: Sizes
    ) -> Pass:
        sizes = sizes | dict(zip(("images", "batches", "rows", "positions"), self._shape, strict=True))
        sizes["padded_positions"] = self._padded
        sizes |= {"box_first": tuple(extent.start for extent in box), "box_end": tuple(extent.stop for extent in box)}
        # A window, or a tensor that is cut into pieces, would need a program for each piece.
        in_one_piece = self.kernel.options.window is None and box == self._whole and len(self._stretches) == 1
        constant = in_one_piece and self._work >= _LARGE_WORK
        defines = defines | {
            "sizes": size_declarations(sizes, constant),
            "careful_sums": self._careful_sums,
            "slabbed": self._slab_count > 1,
            "straddles": self._straddles(box),
            "bias": self.product.bias and self.product.bias.name,
            "bias_by": self._bias_by(box),
            "scales": self._generic or (self.product.alpha, self.product.beta) != (1, 1),
        }
        uniforms = {"alpha": self.product.alpha, "beta": self.product.beta, **sizes}
        uniforms["sum_count"] = self._tiling.rows * self._tiling.quads
        return self.kernel.dispatch(skeleton, accesses, groups, defines, uniforms, stages=defines["delivers"])
