"""Whether a journal continues the history that its place in the bucket holds."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NoReturn

from sealspan import disk, durable
from sealspan.errors import CheckFailedError, SealspanError
from sealspan.journal import merkle
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import BadRecordError, Record, parse_line
from sealspan.lake.fleet.bucket import Bucket
from sealspan.lake.fleet.index import INDEX_NAME, DamagedIndexError, ShardIndex, read_index

_FORKED = "a history that this journal does not continue"


class ConflictError(SealspanError):
    """Trying again cannot help: an operator has to choose."""

    def __init__(self, bucket: Bucket, held: str) -> None:
        self.finding = f"{bucket} holds {held}"
        super().__init__(f"{self.finding}, so nothing is published over it: see docs/fleet.md")


@dataclass(frozen=True)
class Published:
    index: ShardIndex | None
    """None if it is absent or damaged."""
    tag: str | None


class HistoryCheck:
    def __init__(self, bucket: Bucket, journal: JournalReader, note: Path) -> None:
        """`note` keeps a conflict on record, for a start during an outage and for when pruning has hidden it."""
        self._bucket, self._journal, self._note = bucket, journal, note

    def run(self) -> Published:
        try:
            published = Published(*read_index(self._bucket) or (None, None))
        except DamagedIndexError as error:
            published = Published(None, error.tag)
        if published.index and self._is_authentic(published.index):
            self._compare_checkpoint(Checkpoint.parse(published.index.checkpoint))
        elif published.tag:
            self._compare_segments()
            published = Published(None, published.tag)
        self._note.unlink(missing_ok=True)
        return published

    def _is_authentic(self, index: ShardIndex) -> bool:
        """False if it may be damaged, or be signed with a key from after this store's backup."""
        theirs = Checkpoint.parse(index.checkpoint)
        try:
            self._journal.history.check_signature(theirs)
        except CheckFailedError:
            if index.first_key != str(self._journal.history.keys[0][1]):
                self._refuse(f"another journal, of the origin {theirs.origin!r}")
            return False
        return True

    def _compare_checkpoint(self, theirs: Checkpoint) -> None:
        journal = self._journal
        self._compare_size(theirs.size)
        if theirs.size >= journal.first_seq:
            proof = journal.prove_consistency(theirs.size)
            try:
                merkle.check_consistency(theirs.size, theirs.root, journal.size, journal.checkpoint.root, proof)
            except merkle.BadProofError:
                self._refuse(_FORKED)
        elif disk.exists(self._note):
            self._refuse(_FORKED)

    def _compare_segments(self) -> None:
        """With no index to go by, the last published record stands for the history, since its hash covers the rest."""
        names = [name for name in self._bucket.tags() if PurePosixPath(name).full_match("journal/*-*.jsonl")]
        newest = max(names, default="").partition("-")[0]
        for name in (name for name in names if name.startswith(newest)):  # A round that was cut short leaves two.
            if not (last := self._last_record(name)) or last.seq < self._journal.first_seq:
                held = f"a damaged {INDEX_NAME}, and no record to compare this journal with"
                raise ConflictError(self._bucket, f"{held} (if this is its newest store, delete {INDEX_NAME})")
            self._compare_size(last.seq + 1)
            if next(self._journal.records(last.seq)).hash != last.hash:
                self._refuse(_FORKED)

    def _last_record(self, name: str) -> Record | None:
        content, _ = self._bucket.get(name) or (b"", None)
        try:
            return parse_line(content[content.rfind(b"\n", 0, -1) + 1 :])
        except BadRecordError:
            return None

    def _compare_size(self, size: int) -> None:
        if size > self._journal.size:
            self._refuse(f"a longer history ({size} records, against {self._journal.size} here)")

    def _refuse(self, held: str) -> NoReturn:
        error = ConflictError(self._bucket, held)
        if not disk.exists(self._note):
            durable.write_atomically(self._note, f"{error.finding}\n".encode())
        raise error
