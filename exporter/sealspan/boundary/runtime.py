"""The core is written once, as coroutines. A runtime decides whether they block or yield."""

import asyncio
import contextlib
import contextvars
import sys
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, cast


class Runtime(Protocol):
    async def call[T](self, function: Callable[[], T]) -> T:
        """Run blocking work. Once asked for, it runs to its end even if the caller is cancelled."""

    async def sleep(self, seconds: float) -> None: ...


class Blocking:
    async def call[T](self, function: Callable[[], T]) -> T:
        return function()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
        if "anyio" in sys.modules:
            _stop_if_cancelled()


def _stop_if_cancelled() -> None:
    """MCP servers run a synchronous tool in an AnyIO thread, which learns only by asking that its caller gave up."""
    with contextlib.suppress(ImportError, RuntimeError):  # AnyIO is older than 4.1, or this is not its thread.
        from anyio.from_thread import check_cancelled

        check_cancelled()


class Asyncio:
    async def call[T](self, function: Callable[[], T]) -> T:
        # Not to_thread, whose task a cancellation could stop before the work is queued.
        in_context = contextvars.copy_context().run
        return await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, in_context, function))

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


def run_blocking[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that uses only `Blocking`, and so never suspends. It needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return cast(T, finished.value)
    coroutine.close()
    raise RuntimeError("a blocking call tried to suspend")
