"""Reads a store without changing it, also while sweeps write to it."""

import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa

from workbench.core.record import PART_COLUMNS
from workbench.store import journal
from workbench.store.files import SCHEMA, read_file

# A later row replaces an earlier one that agrees with it in all of these.
IDENTITY = ("case_id", "shader", "device", "driver", *PART_COLUMNS)
DAMAGE = (OSError, ValueError, TypeError, OverflowError, pa.ArrowException)


class DamagedFileWarning(UserWarning):
    """A file of a store could not be read. The others were."""


def files_of(store: Path) -> list[Path]:
    """The Parquet files, oldest first, with those that are still journals. `store` may also be a single file."""
    if store.is_file():
        return [store]
    # Journals are listed first, so that one which turns into a file meanwhile is seen at least once.
    pending = {journal.parquet_of(path) for path in store.glob(journal.PATTERN)}
    return sorted(pending | set(store.glob("[!._]*.parquet")))


def _read(path: Path) -> pa.Table:
    try:
        return read_file(path) if path.exists() else journal.read_journal(journal.journal_of(path)).rows
    except FileNotFoundError:  # its writer has just closed the journal
        return read_file(path) if path.exists() else SCHEMA.empty_table()


def _latest(rows: pa.Table, lengths: list[int]) -> pa.Table:
    """Of each identity, the rows in the last file that has it."""
    identities = rows.select(IDENTITY).to_pandas().groupby(list(IDENTITY), sort=False).ngroup().to_numpy()
    file_numbers = np.repeat(np.arange(len(lengths)), lengths)
    last = np.zeros(len(rows), int)
    np.maximum.at(last, identities, file_numbers)
    return rows.filter(file_numbers == last[identities])


def _joined(parts: list[pa.Table]) -> pa.Table:
    """A column of the user's own that has different types in different files becomes text."""
    types = {(field.name, field.type) for part in parts for field in list(part.schema)[len(SCHEMA) :]}
    mixed = {name for name, kind in types for other, other_kind in types if name == other and kind != other_kind}
    for name in mixed:
        for number, part in enumerate(parts):
            if (position := part.schema.get_field_index(name)) >= 0:
                text = [None if value is None else str(value) for value in part[name].to_pylist()]
                parts[number] = part.set_column(position, name, pa.array(text, pa.string()))
    return pa.concat_tables([SCHEMA.empty_table(), *parts], promote_options="default")


def read_store(store: Path, history: bool = False) -> pa.Table:
    """The rows in the order that they were written. `history` keeps those that later ones replaced."""
    parts = []
    for path in files_of(store):
        try:
            parts.append(_read(path))
        except DAMAGE as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            warnings.warn(f"{path} is damaged and was left out ({cause}).", DamagedFileWarning, stacklevel=3)
    rows = _joined(parts)
    return rows if history or not len(rows) else _latest(rows, [len(part) for part in parts])
