"""The rows that a running sweep has finished since its last Parquet file.

A journal is a hidden file of JSON lines: the format version, then for each case its `case_id` as it starts and its
row as it ends. Each line is handed to the system at once, so it outlives a crash or a `kill -9` of the process.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from workbench.store.files import from_rows, require_known_format

PATTERN = ".*.journal"


class Contents(NamedTuple):
    rows: pa.Table
    unfinished: str | None  # the case that was running when the journal ended


def journal_of(parquet: Path) -> Path:
    return parquet.with_name(f".{parquet.stem}.journal")


def parquet_of(journal: Path) -> Path:
    return journal.with_name(f"{journal.stem[1:]}.parquet")


def encode(entry: int | str | dict[str, Any]) -> bytes:
    line = json.dumps(entry, ensure_ascii=False, separators=(",", ":"), default=lambda number: number.item())
    return line.encode(errors="replace") + b"\n"


def read_journal(path: Path) -> Contents:
    rows, unfinished = [], None
    for line in path.read_bytes().split(b"\n"):
        try:
            entry = json.loads(line)
        except ValueError:
            continue  # torn by a full disk or a power cut; its case counts as not run
        if isinstance(entry, int):
            require_known_format(entry, path)
        elif isinstance(entry, dict):
            rows.append(entry)
        unfinished = entry if isinstance(entry, str) else None
    return Contents(from_rows(rows), unfinished)
