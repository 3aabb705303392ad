"""Work that runs beside ingest, and whose trouble never holds it up."""

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from sealspan.errors import SealspanError

log = logging.getLogger(__name__)

LAST_ROUND_SECONDS = 15


@dataclass(frozen=True)
class Job:
    """`run` is called at start, `interval` seconds after each call ends, and once more after the store has closed."""

    name: str
    interval: float
    run: Callable[[], None]
    last_round: bool = True
    retry_interval: float = math.inf
    """The longest pause after a call that fails."""


class Background:
    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, job: Job) -> None:
        self._threads.append(threading.Thread(target=self._repeat, args=[job], name=job.name, daemon=True))
        self._threads[-1].start()

    def stop(self) -> None:
        self._stopping.set()
        deadline = time.monotonic() + LAST_ROUND_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _repeat(self, job: Job) -> None:
        pause = _attempt(job)
        while not self._stopping.wait(pause):
            pause = _attempt(job)
        if job.last_round:
            _attempt(job)


def _attempt(job: Job) -> float:
    """Return the pause before the next call."""
    try:
        job.run()
    except Exception as error:
        log.error("%s failed, and will be tried again: %s", job.name, cause_of(error))
        return min(job.interval, job.retry_interval)
    return job.interval


def cause_of(error: Exception) -> str:
    # Other errors' messages could quote what was being written.
    return str(error) if isinstance(error, OSError | SealspanError) else type(error).__name__
