"""Short content hashes that are the same on every machine."""

import numpy as np
import xxhash

from workbench.core.blocks import cut
from workbench.core.spec import Array


def hash_text(*parts: str) -> str:
    return xxhash.xxh3_64_hexdigest("\0".join(parts).encode(errors="surrogatepass"))


def hash_arrays(*arrays: Array) -> str:
    """Depends on dtype, shape and values, and not on memory layout or byte order."""
    digest = xxhash.xxh3_64()
    for array in arrays:
        little = array.dtype.newbyteorder("<")
        digest.update(f"{little.str}{array.shape}".encode())
        for block in cut(array.shape):
            digest.update(np.ascontiguousarray(array[block], little).data)
    return digest.hexdigest()
