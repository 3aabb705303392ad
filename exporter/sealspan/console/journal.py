"""The journal's state. Only the verification has checked anything: the rest is what the store's files say."""

import asyncio
import shlex
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from aiohttp import web

from sealspan.console.pages import render
from sealspan.console.verification import Verification
from sealspan.errors import SealspanError
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.files import JournalFiles
from sealspan.journal.witness.files import Trouble, WitnessedFiles, read_checkpoint, read_trouble
from sealspan.lake.manifest import read_manifest
from sealspan.layout import Layout
from sealspan.shards import stores_in


@dataclass(frozen=True)
class _Published:
    kind: str
    names: list[str]
    size: int
    kept_at: datetime


@dataclass(frozen=True)
class _State:
    checkpoint: Checkpoint
    written_at: datetime
    in_lake: int
    published: list[_Published]
    troubles: list[Trouble]


class JournalPage:
    def __init__(self, data: Path, verification: Verification) -> None:
        self._data, self._verification = data, verification

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/journal", self._show), web.post("/journal", self._verify)]

    async def _show(self, _: web.Request) -> web.Response:
        states, problems = await asyncio.to_thread(_states, self._data)
        last = self._verification.last
        return render(
            "journal.html",
            states=states,
            problems=problems,
            last=last,
            command=last and shlex.join(["sealspan", "verify", *last.options]),
            running_since=self._verification.running_since,
        )

    async def _verify(self, request: web.Request) -> web.Response:
        self._verification.start(lake="lake" in await request.post())
        raise web.HTTPSeeOther("/journal")


def _states(data: Path) -> tuple[list[_State], list[str]]:
    """Damage must not hide the verification, which is what names it."""
    states, problems = [], []
    for store in stores_in(data):
        try:
            states.append(_state(store))
        except (SealspanError, OSError) as error:
            problems.append(str(error))
    return states, problems


def _state(store: Layout) -> _State:
    journal, witnessed = JournalFiles(store.journal), WitnessedFiles(store.witnessed)
    published = [_published(path.stem.partition("-")[0], path) for path in witnessed.checkpoint_paths()]
    published += [_published("timestamp", path.with_suffix(".checkpoint")) for path in witnessed.token_paths()[-1:]]
    return _State(
        in_lake=read_manifest(store.lake).records,
        checkpoint=journal.checkpoint(),
        written_at=_modified(journal.checkpoint_path),
        published=published,
        troubles=list(filter(None, map(read_trouble, witnessed.trouble_paths()))),
    )


def _published(kind: str, path: Path) -> _Published:
    checkpoint = read_checkpoint(path)
    names = [signature.name for signature in checkpoint.note.signatures if signature.name != checkpoint.origin]
    return _Published(kind, names, checkpoint.size, _modified(path))


def _modified(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)
