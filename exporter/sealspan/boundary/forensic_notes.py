"""What the journal says of forensic copies, and so what became of one that is not there."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal, NamedTuple

from sealspan import times
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import parse_line


@dataclass(frozen=True)
class NotedCopy:
    seq: int
    action_id: str
    sha256: str
    made_at: str
    expires_at: str


class Absence(NamedTuple):
    cause: Literal["retention", "perhaps_erasure", "unexplained"]
    message: str


def noted_copies(journal: JournalReader) -> list[NotedCopy]:
    records = (parse_line(line) for line in journal.lines() if b'"forensic":{' in line)
    return [
        NotedCopy(record.seq, body["action"]["action_id"], note["sha256"], body["started_at"], note["expires_at"])
        for record in records
        if (body := record.body) and body.get("evidence") == "executor" and (note := body.get("forensic"))
    ]


def explain_absences(journal: Path, copies: list[NotedCopy], cap: timedelta | None) -> list[Absence]:
    """The journal is opened afresh, since an erasure may have come after the copies were read from it."""
    records = map(parse_line, JournalReader(journal).history.lines)
    erasures = [record.seq for record in records if record.kind == "erasure"]
    return [_explain(copy, erasures, cap) for copy in copies]


def _explain(copy: NotedCopy, erasures: list[int], cap: timedelta | None) -> Absence:
    now, name = times.format_time(times.now()), f"the copy of {copy.action_id}"
    if copy.expires_at <= now:
        return Absence("retention", f"{name} expired at {copy.expires_at}")
    if cap and datetime.fromisoformat(now) - datetime.fromisoformat(copy.made_at) > cap:
        return Absence("retention", f"{name} is gone, being older than retention.forensic")
    deleted = f"{name} was deleted, though record {copy.seq} keeps it until {copy.expires_at}"
    # Erasing any record of an action deletes its copy, and an erased record no longer says whose it was.
    if later := [seq for seq in erasures if seq > copy.seq]:
        which = f"record {later[0]}{' or a later one' if later[1:] else ''}"
        return Absence("perhaps_erasure", f"{deleted}: the erasure in {which} may have taken it")
    return Absence("unexplained", f"{deleted} (if retention.forensic was lowered since, give the receiver's --config)")
