"""Writes the files that leave the workbench."""

import csv
from pathlib import Path
from typing import Any

from workbench.core.errors import ArgumentError, WorkbenchError
from workbench.views.tables import as_frame

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # and their full-width forms


def write_text(text: str, path: str | Path, encoding: str = "utf-8") -> Path:
    """Makes any missing folders, and returns the file's path."""
    try:
        target = Path(path).expanduser()
    except TypeError:
        raise ArgumentError(f"path must name a file, and it is a {type(path).__name__}.") from None
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(text.encode(encoding, errors="replace"))
    except OSError as error:
        raise WorkbenchError(f"Cannot write {target}: {error.strerror}.") from None
    return target


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    runs = isinstance(cell, str) and (cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(_FORMULA_STARTS))
    return f"'{cell}" if runs else cell


def write_csv(table: Any, path: str | Path) -> Path:
    """Every column of `table`, as a CSV file in which text stays text when a spreadsheet opens it."""
    safe = as_frame(table).astype(object).map(_inert).rename(columns=_inert)
    # The byte order mark tells spreadsheets that the file is UTF-8.
    return write_text(safe.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC), path, "utf-8-sig")
