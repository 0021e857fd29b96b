"""The sizes past which work is refused before anything is allocated."""

from contextlib import suppress
from pathlib import Path

import psutil

from workbench.core.errors import ArgumentError

MAX_ELEMENTS = 2**31  # shaders index with 32-bit unsigned integers and add offsets to them
MAX_RANK = 32
MAX_CASES = 1_000_000
MAX_SHADER_BYTES = 4 * 2**20
MAX_SWEEP_FILE_BYTES = 16 * 2**20

_ALWAYS_FITS = 64 * 2**20  # asking the system costs more than a small case does
CONTROL_GROUP = Path("/sys/fs/cgroup")
# Versions 2 and 1: the folder, the file with the limit, and the count of memory that is not just cached files.
_LAYOUTS = ((".", "memory.max", "anon"), ("memory", "memory.limit_in_bytes", "total_rss"))


def _room_in_container() -> float:
    """A container sees the whole machine's memory, and is killed at its own limit."""
    for folder, limit, held in _LAYOUTS:
        with suppress(OSError, ValueError, KeyError):  # not this version, or the limit is "max"
            counts = dict(line.split() for line in (CONTROL_GROUP / folder / "memory.stat").read_text().splitlines())
            return int((CONTROL_GROUP / folder / limit).read_text()) - int(counts[held])
    return float("inf")


def require_memory(nbytes: int, what: str) -> None:
    if nbytes > _ALWAYS_FITS and nbytes > (available := min(psutil.virtual_memory().available, _room_in_container())):
        raise ArgumentError(
            f"{what} needs about {nbytes / 2**30:.1f} GiB of memory and {available / 2**30:.1f} GiB is available. "
            "Use a smaller shape."
        )
