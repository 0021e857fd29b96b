"""Chooses the skeleton for a convolution."""

import math
from dataclasses import dataclass, replace
from functools import partial

from workbench.core.plan import Pass
from workbench.core.spec import TensorSpec
from workbench.ops.kernels.depthwise import MOST_TAPS, Depthwise
from workbench.ops.kernels.gather import Gather, axes_of
from workbench.ops.kernels.kernel import KernelBuilder
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.product.factors import Matrices, Patches, PatchesChannelsLast
from workbench.ops.kernels.product.passes import Product
from workbench.ops.kernels.product.schedule import SMALL_WORK
from workbench.ops.kernels.stages import Operand
from workbench.ops.kernels.windows import Slide

_LONGEST_STEP = 2**16  # a depthwise tile reaches several steps past its start, in 32-bit integers


def _identity(length: int) -> Slide:
    return Slide(length=length, size=1, stride=1, dilation=1, before=0, after=0, count=length)


@dataclass(frozen=True, kw_only=True)
class Convolver:
    """`weights` is outputs × channels of a group × window, whichever way the images are stored."""

    weights: Operand
    bias: Operand | None
    slides: tuple[Slide, ...]
    groups: int

    @property
    def _is_pointwise(self) -> bool:
        return all(slide.is_identity for slide in self.slides)

    def _suits_depthwise(self, pipeline: Pipeline, channels_last: bool) -> bool:
        options, (outputs, channels, *window) = pipeline.options, self.weights.spec.shape
        if channels != 1 or outputs != self.groups or len(window) > 2 or max(window) > MOST_TAPS:
            return False
        if any(max(slide.stride, slide.dilation) > _LONGEST_STEP for slide in self.slides):
            return False
        cells, positions = math.prod(s.length for s in self.slides), math.prod(s.count for s in self.slides)
        # A dispatch takes whole planes, or with channels last whole images, so one must fit a storage block.
        fits = 8 * max(cells, positions) * (outputs if channels_last else 1) <= options.limits.max_block_bytes
        work = pipeline.shape[0] * positions * self.weights.spec.size
        # Unrolled over a tile, the modes that round each step would take minutes to compile.
        worth_compiling = not options.rounds_each_step and (options.target != "software" or work >= SMALL_WORK)
        return cells > 0 and fits and worth_compiling and not (channels_last and outputs % 4)

    def takes_channels_last(self, pipeline: Pipeline) -> bool:
        """Other convolutions need their images transposed."""
        # A dispatch takes whole images, so one must fit a storage block with room to spare.
        fits = 0 < 16 * math.prod(pipeline.shape[1:]) <= pipeline.options.limits.max_block_bytes
        is_product = self.groups == 1 and (self._is_pointwise or fits)
        return is_product or self._suits_depthwise(pipeline, channels_last=True)

    def _passes_channels_last(self, x: Operand, kernel: KernelBuilder) -> list[Pass]:
        """First puts the weights in the order in which a window lies in x, with the channels last."""
        outputs, channels, *window = axes_of(self.weights.spec.shape)
        shape = outputs.count, math.prod(self.weights.spec.shape[1:])
        moved = kernel.temporary("moved_weights", TensorSpec(shape, self.weights.spec.dtype))
        mover = replace(kernel, shape=shape, after=(), destination=moved)
        product = Product(PatchesChannelsLast(x, self.slides), Matrices(moved, k_is_last=True), self.bias)
        return Gather("move", self.weights, [outputs, *window, channels]).passes(mover) + product.passes(kernel)

    def lower(self, pipeline: Pipeline, *, channels_last: bool) -> None:
        x, weights, bias, slides = pipeline.stored(), self.weights, self.bias, self.slides
        images, outputs, terms = x.spec.shape[0], weights.spec.shape[0], math.prod(weights.spec.shape[1:])
        space = tuple(slide.count for slide in slides)
        shape = (images, *space, outputs) if channels_last else (images, outputs, *space)
        if self._suits_depthwise(pipeline, channels_last):
            down, across = slides if len(slides) == 2 else (_identity(1), *slides)
            depthwise = Depthwise(
                x=x, weights=weights, bias=bias, down=down, across=across, channels=outputs, channels_last=channels_last
            )
            pipeline.produce(shape, depthwise.passes, reads=3 if bias else 2)
        elif channels_last and not self._is_pointwise:
            pipeline.produce(shape, partial(self._passes_channels_last, x), reads=3 if bias else 2)
        elif channels_last:
            cells = Matrices(x.reshaped((math.prod(shape[:-1]), terms)), k_is_last=True)
            Product(cells, Matrices(weights.reshaped((outputs, terms)), k_is_last=True), bias).lower(pipeline, shape)
        else:
            if self._is_pointwise:  # one spatial axis costs the fewest divisions
                x, slides = x.reshaped((*x.spec.shape[:2], math.prod(space))), (_identity(math.prod(space)),)
            by_group = weights.reshaped((self.groups, outputs // self.groups, terms))
            filters = Matrices(by_group, k_is_last=True, batch_shape=(self.groups,))
            added = bias and bias.reshaped((outputs,) + (1,) * len(space))
            Product(filters, Patches(x, slides, self.groups), added, bias_by_row=True).lower(pipeline, shape)
