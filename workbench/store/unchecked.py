"""The nodes of a model that have no row. Readers of Parquet pass over names that start with an underscore."""

import json
import warnings
from pathlib import Path
from typing import Any

from workbench.store.reading import DamagedFileWarning


def write_unchecked(nodes: list[dict[str, Any]], beside: Path) -> None:
    hidden = beside.with_name(f".{beside.stem}.unchecked")
    hidden.write_text(json.dumps(nodes))
    hidden.replace(beside.with_name(f"_{beside.stem}.unchecked.json"))


def read_unchecked(store: Path) -> list[dict[str, Any]] | None:
    """The latest list in `store`, or None if it has none."""
    if not (path := max(store.glob("_*.unchecked.json"), default=None)):
        return None
    try:
        return [dict(node) for node in json.loads(path.read_bytes())]
    except (OSError, ValueError, TypeError) as error:
        warnings.warn(f"{path} is damaged and was left out ({error}).", DamagedFileWarning, stacklevel=3)
        return None
