"""`workbench run`."""

import itertools
import os
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from workbench.cli.flags import DeviceFlag
from workbench.cli.tensors import output_names, read_tensors
from workbench.core.errors import ArgumentError
from workbench.core.spec import Arrays, TensorSpec, as_numbers, cast, parse_dtype
from workbench.drivers import discovery
from workbench.lab import checking
from workbench.ops.catalogue import parse_operator
from workbench.store.folders import folder_name


def _unused_name(stem: str, suffix: str) -> Path:
    paths = (Path(f"{stem}{f'-{number}' if number > 1 else ''}{suffix}") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _save(path: Path, outputs: Arrays) -> None:
    """By way of another file, so that a full disk leaves the earlier one whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            if path.suffix.lower() == ".npz":
                members: dict[str, Any] = dict(zip(output_names(len(outputs)), outputs, strict=True))
                np.savez(file, **members)
            else:
                np.save(file, outputs[0])
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def run(
    op: str,
    /,
    *files: str,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    dtype: str | None = None,
    math: str = "careful",
    device: DeviceFlag = None,
) -> None:
    """Run an operator on arrays and save its output.

    Parameters
    ----------
    op
        As in: softmax, 'softmax(axis=0)' or gelu+softmax.
    files
        The inputs in order: x.npy, inputs.npz, or layers.npz:logits for one member.
    output
        A .npy or .npz file, never one of the inputs. By default a new file in this folder.
    dtype
        Cast the inputs to f16 or f32 first.
    math
        careful, highp, mediump, mixed or half.
    """
    operator = parse_operator(op)
    names, arrays = zip(*read_tensors(files, operator.input_names), strict=True)
    if dtype:
        arrays = tuple(cast(as_numbers(array), parse_dtype(dtype)) for array in arrays)
    several = len(operator.outputs(*map(TensorSpec.of, arrays))) > 1
    path = output or _unused_name(folder_name(f"{names[0]}-{operator.label}"), ".npz" if several else ".npy")
    path = path.expanduser()
    if path.suffix.lower() not in (".npz", ".npz" if several else ".npy"):
        kinds = f".npz, as {operator.label} has several outputs" if several else ".npy or .npz"
        raise ArgumentError(f"The output {path} must end in {kinds}.")
    for entry in files:
        source = Path(entry.rpartition(":")[0] if ".npz:" in entry.lower() else entry).expanduser()
        if path.exists() and path.samefile(source):
            raise ArgumentError(f"The output {path} is one of the inputs. Choose another name.")
    opened = discovery.device(device)
    computed = checking.run(operator, *arrays, math=math, device=opened)
    outputs = computed if several else (computed,)
    _save(path, outputs)
    print(f"{path}: {', '.join(str(TensorSpec.of(array)) for array in outputs)}, by {opened}")
