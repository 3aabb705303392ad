"""The files that hold forensic copies. Their names give the action and the expiry, so deleting them needs no key."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import msgspec

from sealspan import disk, durable, times
from sealspan.errors import CheckFailedError

MAX_COPY_BYTES = 16 * 1024 * 1024
MAX_RETENTION = timedelta(days=366)

# Temporary files match too: a crash must not leave ciphertext that nothing deletes.
_NAME = re.compile(rf"(act_[0-9a-f]{{32}})\.until-(\d+)\.json({re.escape(durable.TEMPORARY_SUFFIX)})?")


class Contents(msgspec.Struct):
    reason: str
    recipient: str
    ciphertext: bytes


@dataclass(frozen=True)
class ForensicFile:
    path: Path
    action_id: str
    expires_at: int  # Unix seconds.

    @property
    def expired(self) -> bool:
        return self.expires_at * 10**9 <= times.now()

    def read(self) -> Contents:
        try:
            return msgspec.json.decode(self.path.read_bytes(), type=Contents)
        except msgspec.DecodeError:
            raise CheckFailedError(f"{self.path} is damaged") from None


def save(folder: Path, action_id: str, expires_at: int, contents: Contents) -> None:
    durable.make_directory(folder)
    path = folder / f"{action_id}.until-{expires_at}.json"
    durable.write_atomically(path, msgspec.json.encode(contents), private=True)


def list_files(folder: Path) -> list[ForensicFile]:
    """The copies that can be opened, soonest expiry first."""
    whole = (file for file in _all_files(folder) if file.path.suffix == ".json" and not file.expired)
    return sorted(whole, key=lambda file: file.expires_at)


def delete_for_actions(folder: Path, action_ids: Collection[str]) -> int:
    return _delete(file for file in _all_files(folder) if file.action_id in action_ids)


def delete_expired(folder: Path, cap: timedelta | None = None) -> int:
    """`cap` reaches the copies that were made before it was set."""
    oldest = times.now() / 1e9 - cap.total_seconds() if cap else 0
    return _delete(file for file in _all_files(folder) if file.expired or (cap and file.path.stat().st_mtime < oldest))


def _all_files(folder: Path) -> list[ForensicFile]:
    paths = disk.matching(folder, "*")
    return [ForensicFile(path, name[1], int(name[2])) for path in paths if (name := _NAME.fullmatch(path.name))]


def _delete(files: Iterable[ForensicFile]) -> int:
    count = 0
    for file in files:
        durable.remove(file.path)
        count += 1
    return count
