"""What the commands that give verdicts have in common."""

from collections.abc import Iterable


def exit_code(verdicts: Iterable[str]) -> int:
    found = set(verdicts)
    return 1 if "wrong" in found else 2 if "error" in found else 0
