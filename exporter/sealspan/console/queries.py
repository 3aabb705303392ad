"""Runs work on the lake off the event loop, and stops it when nobody waits for it any more."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sealspan.console.pages import PageError
from sealspan.errors import SealspanError
from sealspan.lake.connection import Connection, connect_rows, explained_errors
from sealspan.lake.graph import UnknownIdError

MAX_SECONDS = 60
_AT_ONCE = 3
_TOO_SLOW = "Narrow the time, or ask the same of `sealspan actions` or `sealspan why`, which have no time limit."


class Queries:
    def __init__(self, data: Path) -> None:
        self.data = data
        self._pool = ThreadPoolExecutor(_AT_ONCE, "query")

    async def run[Result](self, work: Callable[[Connection], Result]) -> Result:
        """Each call sees the lake as it is then."""
        in_use: list[Connection] = []
        running = self._pool.submit(self._run, work, in_use)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(running), MAX_SECONDS)
        except TimeoutError:
            raise PageError(504, f"Stopped after {MAX_SECONDS} seconds", _TOO_SLOW) from None
        finally:
            _interrupt(running, in_use)

    async def close(self) -> None:
        await asyncio.to_thread(self._pool.shutdown, cancel_futures=True)

    def _run[Result](self, work: Callable[[Connection], Result], in_use: list[Connection]) -> Result:
        try:
            with explained_errors():
                in_use.append(connect_rows(self.data))
                return work(in_use[0])
        except UnknownIdError as error:
            failure = PageError(404, "Not found", f"{error}. What was just sent takes a few seconds to appear.")
        except SealspanError as error:
            failure = PageError(500, "The store cannot be read", f"{error}\nRun `sealspan verify --lake` on it.")
        finally:
            in_use.clear()
        # A traceback would keep the connection alive, and a connection keeps replaced files from being deleted.
        raise failure


def _interrupt(running: Future[Any], in_use: list[Connection]) -> None:
    """An interruption between two statements is lost, so it is repeated."""
    if not running.done():
        for connection in in_use:
            connection.interrupt()
        asyncio.get_running_loop().call_later(0.02, _interrupt, running, in_use)
