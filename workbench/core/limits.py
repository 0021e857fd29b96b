"""The sizes past which work is refused before anything is allocated."""

import psutil

from workbench.core.errors import ArgumentError

MAX_ELEMENTS = 2**31  # shaders index with 32-bit unsigned integers and add offsets to them
MAX_RANK = 32
MAX_CASES = 1_000_000
MAX_SHADER_BYTES = 4 * 2**20

_ALWAYS_FITS = 64 * 2**20  # asking the system costs more than a small case does


def require_memory(nbytes: int, what: str) -> None:
    if nbytes > _ALWAYS_FITS and nbytes > (available := psutil.virtual_memory().available):
        raise ArgumentError(
            f"{what} needs about {nbytes / 2**30:.1f} GiB of memory and {available / 2**30:.1f} GiB is available. "
            "Use a smaller shape."
        )
