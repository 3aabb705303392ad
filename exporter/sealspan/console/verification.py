"""Runs `sealspan verify` in a process of its own, so that it neither slows the pages nor delays the console's exit."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

_NICENESS = 10


@dataclass(frozen=True)
class Verified:
    started_at: datetime
    ended_at: datetime
    options: Sequence[str]
    verdict: dict[str, Any]
    """As `verify --format json` prints it."""

    def of_journal(self, origin: str) -> dict[str, Any] | None:
        return next(
            (part for part in self.verdict.get("journals", [self.verdict]) if part.get("origin") == origin), None
        )


class Verification:
    def __init__(self, data: Path, options: Sequence[str]) -> None:
        self._data, self._options = data, list(options)
        self._task: asyncio.Task[None] | None = None
        self.running_since: datetime | None = None
        self.last: Verified | None = None

    def start(self, *, lake: bool = False) -> None:
        if not self.running_since:
            self.running_since = datetime.now(UTC)
            options = self._options + ["--lake"] * (lake and "--lake" not in self._options)
            self._task = asyncio.create_task(self._verify(self.running_since, options))

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def live(self) -> dict[str, Any]:
        last = self.last and {"result": self.last.verdict["result"], "at": self.last.started_at.isoformat()}
        return {"verification": last, "verifying": bool(self.running_since)}

    async def _verify(self, started_at: datetime, options: Sequence[str]) -> None:
        try:
            output, errors = await _sealspan("verify", *options, f"--data={self._data}", "--format=json")
        except OSError as error:
            output, errors = b"", str(error).encode()
        verdict = (
            json.loads(output) if output else {"result": "did not run", "problem": errors.decode(errors="replace")}
        )
        self.last, self.running_since = Verified(started_at, datetime.now(UTC), options, verdict), None


async def _sealspan(*arguments: str) -> tuple[bytes, bytes]:
    # -P keeps the current directory out of the import path.
    command, pipe = [sys.executable, "-P", "-m", "sealspan", *arguments], asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe, process_group=0)
    try:
        with suppress(OSError):
            os.setpriority(os.PRIO_PGRP, process.pid, _NICENESS)
        return await process.communicate()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # Its workers too. Verifying writes nothing.
            await process.wait()
