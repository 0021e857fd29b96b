"""Names the folders that runs are kept in."""

import itertools
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from workbench.core.errors import ArgumentError, WorkbenchError

RESULTS = Path("results")


def folder_name(label: str) -> str:
    """`label` as one part of a path that is safe on every file system."""
    return re.sub(r"[^\w+-]+", "-", label).strip("-")[:48] or "run"


def as_path(store: Any) -> Path:
    if not isinstance(store, str | os.PathLike) or store == "":
        raise ArgumentError(f"A store is the path of a folder, such as 'results/first', not {store!r:.80}.")
    return Path(store).expanduser()


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Turns a full disk or a missing permission into an error that names the folder."""
    try:
        yield
    except OSError as error:
        raise WorkbenchError(
            f"Cannot write results to {folder}: {error.strerror or error}. Any rows that it already holds are kept."
        ) from None


def make_store(store: Any) -> Path:
    """The folder `store`, created if need be. Absolute, since the working directory may change during a sweep."""
    folder = as_path(store).absolute()
    if folder.is_file():
        raise ArgumentError(f"{store} is a file, and a store is a folder.")
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def new_run_folder(label: str) -> Path:
    """Create a fresh folder such as `results/sweep-20270102-093015`. Two callers never get the same one."""
    stem = f"{folder_name(label)}-{time.strftime('%Y%m%d-%H%M%S')}"
    make_store(RESULTS)
    with writing_to(RESULTS):
        for number in itertools.count(1):
            folder = RESULTS / (stem if number == 1 else f"{stem}-{number}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    return folder
