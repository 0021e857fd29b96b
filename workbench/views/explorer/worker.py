"""The one background thread on which every explorer computes and draws.

One thread, so that no plot is drawn and no other case runs while a case is being timed.
"""

import atexit
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

Steps = Iterator[None]  # a job, which yields wherever it can be dropped or set aside


@dataclass(frozen=True)
class _Job:
    steps: Steps
    on_error: Callable[[BaseException], None]


class Worker:
    """Holds at most one job for each owner, and always advances the newest."""

    def __init__(self) -> None:
        self._jobs: dict[object, _Job] = {}
        self._stepping: object = None
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    def submit(self, owner: object, steps: Steps, on_error: Callable[[BaseException], None]) -> None:
        """Replaces the owner's job. What is left of that one never runs."""
        with self._changed:
            self._jobs.pop(owner, None)
            self._jobs[owner] = _Job(steps, on_error)
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="workbench-explorer", daemon=True)
                self._thread.start()

    def run(self, owner: object, action: Callable[[], None], on_error: Callable[[BaseException], None]) -> None:
        """Submit a job of one step."""

        def steps() -> Steps:
            action()
            yield

        self.submit(owner, steps(), on_error)

    def hurry(self, owner: object) -> None:
        """Make the owner's job the newest."""
        with self._changed:
            if owner in self._jobs:
                self._jobs[owner] = self._jobs.pop(owner)

    def wait(self, *owners: object, timeout: float | None = None) -> bool:
        """Whether these owners' jobs ended within `timeout` seconds."""
        with self._changed:
            return self._changed.wait_for(
                lambda: not any(owner in self._jobs or owner is self._stepping for owner in owners), timeout
            )

    def stop(self) -> None:
        """Drops every job and lets the current step end, since a driver may crash if Python exits under it."""
        with self._changed:
            self._jobs.clear()
            self._changed.wait_for(lambda: self._thread is None, timeout=10)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._stepping = None
                self._changed.notify_all()
                if not self._jobs:
                    self._thread = None
                    return
                self._stepping = owner = next(reversed(self._jobs))
            self._step(owner)

    def _step(self, owner: object) -> None:
        if (job := self._jobs.get(owner)) is None:
            return
        try:
            next(job.steps)
        except BaseException as error:  # a user's operator or shader function can raise anything
            with self._changed:
                if self._jobs.get(owner) is job:
                    del self._jobs[owner]
                    if not isinstance(error, StopIteration):
                        job.on_error(error)


WORKER = Worker()
atexit.register(WORKER.stop)
