"""The kinds of factor that the product skeleton reads, as `shaders/functors/factors` loads them.

A factor is batches × lines × k. The left factor's lines are the product's rows, and the right's are its columns.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from workbench.core.spec import Shape, ceil_div
from workbench.ops.kernels.stages import Operand, describe_broadcast
from workbench.ops.kernels.windows import Slide

Sizes = dict[str, int | tuple[int, ...]]


@dataclass(frozen=True, kw_only=True)
class Loader:
    """A factor as the templates see it."""

    path: str
    port: str
    axes: int
    k_is_fastest: bool = False
    quads_along: Literal["k", "lines"] | None = None  # None: it is read an element at a time
    lines_on_quads: bool = False  # the box starts and ends at a multiple of four lines
    packed: bool = False  # it is F16
    channels_last: bool = False  # of patches
    padded: bool = False  # some of its values are padding


def on_quads(extent: range) -> bool:
    return extent.start % 4 == 0 and extent.stop % 4 == 0


@dataclass(frozen=True)
class Matrices:
    """A stack of matrices, `operand`, whose leading axes broadcast to `batch_shape`."""

    operand: Operand
    k_is_last: bool
    batch_shape: Shape = ()

    images = 1

    @property
    def lines(self) -> int:
        return self.operand.spec.shape[-2 if self.k_is_last else -1]

    @property
    def depth(self) -> int:
        return self.operand.spec.shape[-1 if self.k_is_last else -2]

    @property
    def _strides(self) -> tuple[int, int]:
        return (self.depth, 1) if self.k_is_last else (1, self.lines)

    @property
    def _runs(self) -> list[tuple[int, int]]:
        """Each run of batch axes as (length, stride), fastest first."""
        stack = self.operand.reshaped(self.operand.spec.shape[:-2])
        runs = describe_broadcast(stack, self.batch_shape)[1] if stack.spec.size > 1 else [(1, 0)]
        return [(length, stride * self.lines * self.depth) for length, stride in runs]

    def span(self, batches: range, lines: range, ks: range) -> range:
        """The flat elements from the first to the last that these positions read."""
        batch, starts = np.arange(batches.start, batches.stop), np.zeros(len(batches), np.int64)
        for length, stride in self._runs:
            batch, position = np.divmod(batch, length)
            starts += position * stride
        first, last = (lines[end] * self._strides[0] + ks[end] * self._strides[1] for end in (0, -1))
        return range(int(starts.min()) + first, int(starts.max()) + last + 1)

    def loader(self, lines: range, ks: range, vectors: bool) -> Loader:
        """`vectors` allows loads of whole quads, where the matrices' rows and the box lie on quads."""
        whole = vectors and self.operand.spec.shape[-1] % 4 == 0 and on_quads(ks if self.k_is_last else lines)
        along: Literal["k", "lines"] = "k" if self.k_is_last else "lines"
        return Loader(
            path="functors/factors/matrix.glsl",
            port=self.operand.name,
            axes=len(self._runs),
            k_is_fastest=vectors and self.k_is_last,
            quads_along=along if whole else None,
            lines_on_quads=vectors and on_quads(lines),
            packed=self.operand.spec.dtype == "float16",
        )

    def sizes(self, name: str) -> Sizes:
        strides: Sizes = dict(zip((f"{name}_line_stride", f"{name}_k_stride"), self._strides, strict=True))
        return strides | {f"{name}_batch{number}": run for number, run in enumerate(self._runs)}


@dataclass(frozen=True)
class Patches:
    """The windows of `operand`, which is images × channels × space. It has `lines` for each image."""

    operand: Operand
    slides: tuple[Slide, ...]
    groups: int

    @property
    def images(self) -> int:
        return self.operand.spec.shape[0]

    @property
    def lines(self) -> int:
        return math.prod(slide.count for slide in self.slides)

    def _pitch(self, axis: int) -> int:
        return math.prod(self.operand.spec.shape[axis + 1 :])

    def span(self, batches: range, lines: range, ks: range) -> range:
        """The flat elements from the first to the last that these positions read, in whole slices of the first axis."""
        padded, slowest = ceil_div(self.lines, 4) * 4, self.slides[0]
        taps = math.prod(slide.size for slide in self.slides)
        rows = [min(lines[end] % padded, self.lines - 1) // (self.lines // slowest.count) for end in (0, -1)]
        one_image = lines[0] // padded == lines[-1] // padded
        reached = slowest.inside(range(rows[0], rows[1] + 1)) if one_image else range(slowest.length)
        first, last = (
            lines[end] // padded * self._pitch(0)
            + batches[end] * self._pitch(0) // self.groups
            + ks[end] // taps * self._pitch(1)
            for end in (0, -1)
        )
        start = first + reached.start * self._pitch(2)
        return range(start, max(start + 1, last + reached.stop * self._pitch(2)))

    def loader(self, lines: range, ks: range, vectors: bool) -> Loader:
        pointwise = all(slide.is_identity for slide in self.slides)
        whole = vectors and pointwise and self.lines % 4 == 0 and on_quads(lines) and len(ks) > 0
        return Loader(
            path="functors/factors/patches.glsl",
            port=self.operand.name,
            axes=len(self.slides),
            quads_along="lines" if whole else None,
            packed=self.operand.spec.dtype == "float16",
            padded=not vectors or any(slide.overhangs for slide in self.slides),
        )

    def sizes(self, name: str) -> Sizes:
        sizes: Sizes = {"image_size": self._pitch(0), "group_size": self._pitch(0) // self.groups}
        sizes["channel_size"] = self._pitch(1)
        return sizes | _slide_sizes(self.slides, cell_size=1)


@dataclass(frozen=True)
class PatchesChannelsLast:
    """The windows of `operand`, which is images × space × channels. It has a line for each output cell."""

    operand: Operand
    slides: tuple[Slide, ...]

    batch_shape = ()
    k_is_last = True

    @property
    def _positions(self) -> int:
        return math.prod(slide.count for slide in self.slides)

    @property
    def _image_size(self) -> int:
        return math.prod(self.operand.spec.shape[1:])

    @property
    def lines(self) -> int:
        return self.operand.spec.shape[0] * self._positions

    @property
    def depth(self) -> int:
        return self.operand.spec.shape[-1] * math.prod(slide.size for slide in self.slides)

    def span(self, batches: range, lines: range, ks: range) -> range:
        """The whole images that these lines read."""
        first, last = (lines[end] // self._positions for end in (0, -1))
        return range(first * self._image_size, (last + 1) * self._image_size)

    def loader(self, lines: range, ks: range, vectors: bool) -> Loader:
        return Loader(
            path="functors/factors/patches.glsl",
            port=self.operand.name,
            axes=len(self.slides),
            k_is_fastest=vectors,
            quads_along="k" if vectors and self.operand.spec.shape[-1] % 4 == 0 and on_quads(ks) else None,
            packed=self.operand.spec.dtype == "float16",
            channels_last=True,
            padded=not vectors or any(slide.overhangs for slide in self.slides),
        )

    def sizes(self, name: str) -> Sizes:
        channels = self.operand.spec.shape[-1]
        sizes: Sizes = {"image_size": self._image_size, "image_positions": self._positions, "channels": channels}
        return sizes | _slide_sizes(self.slides, cell_size=channels)


def _slide_sizes(slides: tuple[Slide, ...], cell_size: int) -> Sizes:
    """Numbered from the fastest axis."""
    sizes: Sizes = {}
    pitch = cell_size
    for number, slide in enumerate(reversed(slides)):
        own = {"length": slide.length, "taps": slide.size, "outputs": slide.count, "before": slide.before}
        own |= {"stride": slide.stride, "dilation": slide.dilation, "pitch": pitch}
        sizes |= {f"{key}{number}": value for key, value in own.items()}
        pitch *= slide.length
    return sizes
