"""Finds the files that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def asset_folder(name: str) -> Path:
    """`shaders`, `notebooks` or `data`: inside the package in a wheel, and some beside it in a checkout."""
    inside = _PACKAGE / name
    return inside if inside.is_dir() else _PACKAGE.parent / name
