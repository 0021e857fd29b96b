"""Reads a case's tensors from the files that a command names."""

from collections.abc import Sequence
from pathlib import Path

from workbench.cli.sweep_file import resolve_inputs
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array


def is_numpy_file(entry: str) -> bool:
    return entry.lower().endswith((".npy", ".npz")) or ".npz:" in entry.lower()


def read_tensors(files: Sequence[str], names: Sequence[str]) -> list[tuple[str, Array]]:
    """An array for each of `names`, with what it is called in its file. A lone `.npz` file may hold them by name."""
    found: list[tuple[str, Array]] = []
    for entry in files:
        if not is_numpy_file(entry):
            raise ArgumentError(f"{entry} is not a .npy or .npz file.")
        found += resolve_inputs([entry], Path()).items()
    if len(files) == 1 and set(names) <= (members := dict(found)).keys():
        return [(name, members[name]) for name in names]
    if len(found) != len(names):
        listing = ", ".join(name for name, _ in found) or "none"
        advice = " Pick one from a .npz file as in file.npz:name." if len(found) > len(names) else ""
        raise ArgumentError(f"Expected {len(names)} array(s) ({', '.join(names)}), and got: {listing}.{advice}")
    return found


def output_names(count: int) -> list[str]:
    return [f"out{position or ''}" for position in range(count)]
