"""Cuts tensors into cache-sized blocks and works through them on threads."""

import itertools
import math
import os
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np

from workbench.core.compiled import Workload, loop, read_only
from workbench.core.spec import Array, Shape
from workbench.core.ulp import F16_EXPONENT_BITS

# One slice for each axis. At most one entry may be an array of positions, so indexing keeps the rank.
Block = tuple[slice | Array, ...]
# Scattered elements: for each axis, an array of their positions along it.
Place = tuple[Array, ...]

THREADS = min(16, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
# Smaller blocks would stay in a faster cache, but the threads would queue for the interpreter between numpy calls.
BLOCK_ELEMENTS = 2**18
# numpy copies a broadcast operand into its buffer whenever a row is shorter than that, which doubles the time.
_BUFFER_ELEMENTS = 512
_LARGEST_HEAP_ALLOCATION = 31 * 2**20  # glibc always maps one of 32 MiB afresh
_SIGN_AND_LOW_28_BITS = np.int32(-(2**31) + 2**28 - 1)

# Called before each block. Ctrl-C reaches only the main thread, so another thread's work is stopped by raising here.
CHECKPOINT: ContextVar[Callable[[], None]] = ContextVar("checkpoint", default=lambda: None)

T = TypeVar("T")
R = TypeVar("R")


def whole(shape: Shape) -> Block:
    return tuple(slice(0, length) for length in shape)


def cut(shape: Shape, uncut_axes: Collection[int] = (), terms: int = 1) -> list[Block]:
    """Blocks that tile `shape` and span each of `uncut_axes` whole. Each element costs as much as `terms`."""
    if 0 in shape:
        return []
    room = max(1, BLOCK_ELEMENTS // max(1, terms) // math.prod(shape[axis] for axis in uncut_axes))
    pieces = []
    for axis, length in reversed(list(enumerate(shape))):
        step = length
        if axis not in uncut_axes:
            step = min(length, room)
            room //= step
        pieces.append([slice(start, min(length, start + step)) for start in range(0, length, step)])
    return list(itertools.product(*reversed(pieces)))


def take(array: Array, block: Block) -> Array:
    """The part of `array` that broadcasts to `block`."""
    aligned = array.reshape((1,) * (len(block) - array.ndim) + array.shape)
    return aligned[(*(slice(None) if n == 1 else part for n, part in zip(aligned.shape, block, strict=True)), ...)]


def gather(array: Array, shape: Shape, place: Place) -> Array:
    """The elements at `place` of an array that broadcasts to `shape`."""
    return np.asarray(np.broadcast_to(array, shape)[place])


def as_float64(part: Array) -> Array:
    """A copy with its longer end axis fastest: numpy's inner loops run along that one, and short ones are slow."""
    narrow = part.ndim > 1 and part.shape[-1] <= 32 and part.shape[0] > 8 * part.shape[-1]
    part = np.array(part, order="K") if narrow else part
    if Workload.compiles and part.dtype == np.float16:
        part = part if part.flags.c_contiguous else np.array(part, order="K")
        if _widen(read_only(part.ravel("K").view(np.int16)), (values := np.empty_like(part, np.float64)).ravel("K")):
            return np.asfortranarray(values) if narrow else values
    return part.astype(np.float64, order="F" if narrow else "K")


@loop
def _widen(halves: Array, values: Array) -> bool:
    """numpy converts F16 in software, and crawls on subnormals. False if any is infinite or NaN, which this spoils."""
    greatest = 0
    for i in range(halves.size):
        greatest = max(greatest, halves[i] & F16_EXPONENT_BITS)
        scaled = np.int32(np.int32(halves[i]) << 13 & _SIGN_AND_LOW_28_BITS).view(np.float32)  # by 2^-112
        values[i] = np.float64(scaled) * 2.0**112
    return greatest < F16_EXPONENT_BITS


def row_products(a: Array, b: Array) -> Array:
    """The dot products along the last axis. BLAS is quickest, unless the rows are short."""
    return np.asarray(np.vecdot(a, b) if a.shape[-1] >= 32 and a.flags.c_contiguous else np.einsum("...i,...i", a, b))


def shape_of(block: Block) -> Shape:
    return tuple(part.stop - part.start if isinstance(part, slice) else len(part) for part in block)


def positions(part: slice | Array) -> Array:
    return np.arange(part.start, part.stop) if isinstance(part, slice) else part


@cache
def _keep_freed_memory() -> None:
    """glibc returns freed memory to the system after each block, and page faults then cost more than the arithmetic.

    Once it has seen a large allocation freed, it keeps twice as much: see M_MMAP_THRESHOLD in mallopt(3).
    """
    np.empty(_LARGEST_HEAP_ALLOCATION, np.uint8)


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> Any:
    """A context. BLAS's own threads would fight ours for the cores, and spin on for a while after each call."""
    return _thread_pools().limit(limits=1, user_api="blas")


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` on each item, in order. Floating-point warnings are off: NaN and infinity are data here."""
    checkpoint = CHECKPOINT.get()
    if len(items) > 1:
        _keep_freed_memory()

    def quietly(item: T) -> R:
        checkpoint()
        with np.errstate(all="ignore"):  # which also restores the buffer size
            np.setbufsize(_BUFFER_ELEMENTS)
            return work(item)

    if len(items) < 2 or THREADS < 2:
        return [quietly(item) for item in items]
    with one_blas_thread(), ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(quietly, items))


def first_in_parallel(work: Callable[[T], R | None], items: Sequence[T]) -> R | None:
    """The first result that is not None, which is the same on any number of cores."""
    for start in range(0, len(items), THREADS):
        for result in in_parallel(work, items[start : start + THREADS]):
            if result is not None:
                return result
    return None
