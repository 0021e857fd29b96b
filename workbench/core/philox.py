"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), the twin of `shaders/lib/philox.glsl`."""

from collections.abc import Sequence

import numpy as np

from workbench.core.spec import Array

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_WORD = 0xFFFFFFFF


def philox(counter: Sequence[Array | int], key: tuple[int, int]) -> Array:
    """Four random 32-bit words, on a new last axis, for each counter of four words."""
    a, b, c, d = (np.asarray(word, np.uint32) for word in counter)
    for step in range(10):
        key0, key1 = (np.uint32((word + step * bump) & _WORD) for word, bump in zip(key, _KEY_STEPS, strict=True))
        first = np.multiply(a, _MULTIPLIERS[0], dtype=np.uint64)
        second = np.multiply(c, _MULTIPLIERS[1], dtype=np.uint64)
        a, c = (second >> 32).astype(np.uint32) ^ b ^ key0, (first >> 32).astype(np.uint32) ^ d ^ key1
        b, d = second.astype(np.uint32), first.astype(np.uint32)
    return np.stack([a, b, c, d], axis=-1)


def seed_key(seed: int) -> tuple[int, int]:
    return seed & _WORD, seed >> 32
