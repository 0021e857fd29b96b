"""Reads users' tensors. Sizes are checked before anything is allocated, and nothing is ever unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from workbench.core.errors import ArgumentError
from workbench.core.limits import MAX_ELEMENTS, require_memory
from workbench.core.spec import Array, TensorSpec, parse_dtype

_MALFORMED = (ValueError, EOFError, SyntaxError, TokenError, RuntimeError, zipfile.BadZipFile, zlib.error)


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise ArgumentError(f"Cannot read {path}: {error.strerror or error}.") from None
    except ArgumentError:
        raise
    except _MALFORMED as error:
        cause = str(error).partition("\n")[0]
        raise ArgumentError(f"{path} is truncated, or was not written by numpy.save or savez ({cause}).") from None


def _read_npy(stream: IO[bytes], stream_bytes: int, name: str) -> Array:
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.kind not in "fiub":
        holds = "Python objects, which are never unpickled" if dtype.hasobject else f"dtype {dtype}"
        raise ArgumentError(f"{name} holds {holds}. Save an array of real numbers, such as float16 or float32.")
    if math.prod(shape) > MAX_ELEMENTS:
        raise ArgumentError(f"{name} has shape {shape}, past the limit of {MAX_ELEMENTS:,} elements in a tensor.")
    needed, present = math.prod(shape) * dtype.itemsize, stream_bytes - stream.tell()
    if present < needed:
        raise ArgumentError(f"{name} is truncated: {shape} {dtype} takes {needed:,} bytes, and it has {present:,}.")
    require_memory(needed, name)
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def load_arrays(path: str | Path) -> dict[str, Array]:
    """The members of a `.npz` file by name, or the array of a `.npy` file under the file's stem."""
    path = Path(path).expanduser()
    with _opened(path) as stream:
        zipped = stream.read(2) == b"PK"
        stream.seek(0)
        if not zipped:
            return {path.stem: _read_npy(stream, path.stat().st_size, str(path))}
        with zipfile.ZipFile(stream) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            if not members:
                raise ArgumentError(f"{path} holds no numpy arrays. Write it with numpy.savez.")
            require_memory(sum(member.file_size for member in members), str(path))
            arrays = {}
            for member in members:
                name = member.filename.removesuffix(".npy")
                with archive.open(member) as content:
                    arrays[name] = _read_npy(content, member.file_size, f"{name} in {path}")
            return arrays


def load_raw(path: str | Path, shape: Any, dtype: Any) -> Array:
    """A headerless dump of little-endian values in row-major order, as read back from a device's buffer."""
    path, spec = Path(path).expanduser(), TensorSpec(shape, parse_dtype(dtype))
    spec.require_supported()
    with _opened(path) as stream:
        if (present := path.stat().st_size) != spec.nbytes:
            raise ArgumentError(
                f"{path} has {present:,} bytes, and {spec} takes {spec.nbytes:,}. Check the shape and the dtype."
            )
        require_memory(spec.nbytes, str(path))
        return np.fromfile(stream, np.dtype(spec.dtype).newbyteorder("<")).reshape(spec.shape)
