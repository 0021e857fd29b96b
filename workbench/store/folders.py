"""Names the folders that runs are kept in."""

import itertools
import re
import time
from pathlib import Path

from workbench.core.errors import WorkbenchError

RESULTS = Path("results")


def folder_name(label: str) -> str:
    """`label` as one part of a path that is safe on every file system."""
    return re.sub(r"[^\w+-]+", "-", label).strip("-")[:48] or "run"


def new_run_folder(label: str) -> Path:
    """Create a fresh folder such as `results/sweep-20270102-093015`. Two callers never get the same one."""
    stem = f"{folder_name(label)}-{time.strftime('%Y%m%d-%H%M%S')}"
    try:
        RESULTS.mkdir(exist_ok=True)
        for number in itertools.count(1):
            folder = RESULTS / (stem if number == 1 else f"{stem}-{number}")
            try:
                folder.mkdir()
                break
            except FileExistsError:
                continue
    except OSError as error:
        raise WorkbenchError(f"Cannot create a folder under {RESULTS.resolve()}: {error.strerror}.") from None
    return folder
