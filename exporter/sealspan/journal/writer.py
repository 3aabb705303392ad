"""Appends to a journal. The caller holds the store's lock, and calls from one thread at a time."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence, Set
from hashlib import sha256
from pathlib import Path

from sealspan import disk, durable, times
from sealspan.errors import SealspanError
from sealspan.journal import keys
from sealspan.journal.audit import Audit
from sealspan.journal.chain import STANDING_KINDS, Stretch
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.files import JournalFiles, Segment
from sealspan.journal.housekeeping import Origin, draft_of, rotation
from sealspan.journal.merkle import BLOCK_SIZE, Frontier
from sealspan.journal.note import Signer
from sealspan.journal.record import MAX_LINE_BYTES, NO_PREVIOUS, SALT_DIGITS, Draft, Record, format_line, without_body
from sealspan_processors.canonical import canonical

SEGMENT_BYTES = 16 << 20
SEGMENT_SECONDS = 3600
_RECORDS_PER_WRITE = 4096
_UNNOTED = ".unnoted"

Encoded = tuple[str, bytes]
"""A record's kind, and its body in canonical form."""


def encode(draft: Draft) -> Encoded:
    body = canonical(draft.body)
    if len(body) > MAX_LINE_BYTES - 1024:
        raise SealspanError(f"a journal record cannot be larger than {MAX_LINE_BYTES >> 20} MiB")
    return draft.kind, body


def create_journal(path: Path, signer: Signer) -> None:
    """Write record 0 and its checkpoint. The directory appears whole or not at all."""
    staging = JournalFiles(path.with_name(path.name + durable.TEMPORARY_SUFFIX))
    shutil.rmtree(staging.path, ignore_errors=True)
    durable.make_directory(staging.path)
    kind, body = encode(draft_of("origin", Origin(signer.verifier.name, str(signer.verifier))))
    received_at = times.format_time(times.now()).encode()
    line, leaf = format_line(0, NO_PREVIOUS.encode(), kind.encode(), received_at, body, _salts(1))
    durable.write_atomically(staging.segment_at(0).path, line)
    durable.write_atomically(staging.checkpoint_path, str(Checkpoint.sign(1, leaf, signer)).encode())
    staging.path.rename(path)
    durable.sync_directory(path.parent)


def audit_for_writing(path: Path, roots_at: Sequence[int] = ()) -> Audit:
    """Verify the journal, taking on trust only closed segments that have not been touched since they were checked."""

    def check_and_cache(segments: Sequence[Segment], stop: int) -> Iterator[Stretch]:
        for segment in segments[:-1]:
            if not (stretch := segment.cached()):
                segment.cache(stretch := segment.check(stop))
            yield stretch
        yield segments[-1].check(stop)

    files = JournalFiles(path)
    audit = Audit(files, files.checkpoint())
    audit.check_chain(check_and_cache, roots_at=roots_at)
    audit.check_signature()
    return audit


class JournalWriter:
    """After any error from it, the state on disk is unknown: close it and open another."""

    def __init__(self, audit: Audit, key_path: Path, segment_bytes: int = SEGMENT_BYTES) -> None:
        assert audit.last
        self.files, self.history, self.checkpoint = audit.files, audit.history, audit.checkpoint
        self._key_path, self._segment_bytes = key_path, segment_bytes
        self._signer = keys.signer_matching(key_path, audit.history.key)
        self._frontier: Frontier = audit.frontier
        self._head = audit.head
        self._segment, self._stretch = audit.last
        self._segment_due = time.monotonic() + SEGMENT_SECONDS
        self._set_aside_tail(audit)
        # After a failed sync the checkpoint may be in memory only.
        durable.write_atomically(self.files.checkpoint_path, str(self.checkpoint).encode())
        self._checkpoint_file = durable.SyncedFile(self.files.checkpoint_path)
        self._file = durable.SyncedFile(self._segment.path)

    @property
    def size(self) -> int:
        return self._frontier.size

    def append(self, entries: Sequence[Encoded], received_at: int) -> list[Record]:
        """Return once the records are synced under a signed checkpoint."""
        records: list[Record] = []
        closed: list[tuple[Segment, Stretch]] = []
        while rest := entries[len(records) : len(records) + _RECORDS_PER_WRITE]:
            if self._is_full(self._file.size) and not self.size % BLOCK_SIZE:
                closed.append(self._begin_segment())
            if self._is_full(self._file.size + sum(len(body) for _, body in rest)):
                rest = rest[: BLOCK_SIZE - self.size % BLOCK_SIZE]  # A segment can end only where a block does.
            records += self._write(rest, times.format_time(received_at))
        self._sign()
        for segment, stretch in closed:
            segment.cache(stretch)
        return records

    def check_in_place(self) -> None:
        self._file.check()
        self._checkpoint_file.check()

    def note_set_aside(self) -> list[Record]:
        """Journal what recovery moved out of the way."""
        records = []
        for path in disk.matching(self.files.set_aside, f"*{_UNNOTED}"):
            content, noted = path.read_bytes(), path.with_suffix(".bin")
            body = {"file": noted.name, "bytes": len(content), "sha256": sha256(content).hexdigest()}
            records += self.append([encode(Draft("recovery", body))], times.now())
            path.replace(noted)
        return records

    def rotate_key(self) -> list[Record]:
        old, new = self._signer, Signer.generate(self._signer.verifier.name)
        keys.save_signer(keys.next_key_path(self._key_path), new)
        self._signer = new
        records = self.append([encode(rotation(self._head, old, new))], times.now())
        keys.signer_matching(self._key_path, new.verifier)
        return records

    def erase_bodies(self, seqs: Set[int]) -> None:
        """Rewrite the segments that hold these records, which an erasure record must already name."""
        segments = self.files.segments()
        for segment, stop in zip(segments, [*(later.first_seq for later in segments[1:]), self.size], strict=True):
            if not any(segment.first_seq <= seq < stop for seq in seqs):
                continue
            with durable.replacing(segment.path) as file:
                numbered = enumerate(segment.lines(), segment.first_seq)
                file.writelines(without_body(line) if seq in seqs else line for seq, line in numbered)
            if segment == self._segment:
                self._file.close()
                self._file, self._stretch = durable.SyncedFile(segment.path), segment.check(stop)
            else:
                segment.cache(segment.check(stop))

    def close(self) -> None:
        self._file.close()
        self._checkpoint_file.close()

    def _write(self, entries: Sequence[Encoded], received_at: str) -> list[Record]:
        stretch, seq, head = self._stretch, self.size, self._head
        salts, stamp, offset = _salts(len(entries)), received_at.encode(), self._file.size
        records, lines, leaves = [], [], []
        for salt_at, (kind, body) in zip(range(0, len(salts), SALT_DIGITS), entries, strict=True):
            salt = salts[salt_at : salt_at + SALT_DIGITS]
            line, leaf = format_line(seq, head.encode(), kind.encode(), stamp, body, salt)
            if not seq % BLOCK_SIZE:
                stretch.block_offsets.append(offset)
            if kind in STANDING_KINDS:
                self.history.add(line)
                stretch.kept_lines.append(line)
            records.append(record := Record(seq, leaf.hex(), head, kind, received_at, body))
            lines.append(line)
            leaves.append(leaf)
            seq, head, offset = seq + 1, record.hash, offset + len(line)
        self._file.append(b"".join(lines))
        stretch.first_prev = stretch.first_prev or self._head
        stretch.blocks += self._frontier.extend(leaves)
        stretch.count, stretch.size_bytes = seq - stretch.first_seq, offset
        stretch.last_hash = self._head = head
        return records

    def _sign(self) -> None:
        checkpoint = Checkpoint.sign(self.size, self._frontier.root(), self._signer)
        text = str(checkpoint).encode()
        if len(text) == self._checkpoint_file.size:
            # It fits one disk sector, so a power cut leaves the old one or the new. A rename costs two syncs.
            self._checkpoint_file.write_at(0, text)
        else:
            self._checkpoint_file.check()
            self._checkpoint_file.close()
            durable.write_atomically(self.files.checkpoint_path, text)
            self._checkpoint_file = durable.SyncedFile(self.files.checkpoint_path)
        self.checkpoint = checkpoint

    def _is_full(self, size: int) -> bool:
        return size >= self._segment_bytes or time.monotonic() >= self._segment_due

    def _begin_segment(self) -> tuple[Segment, Stretch]:
        self._file.check()
        self._file.close()
        self._stretch.loose_leaves.clear()  # Left from the audit at start; the segment ends on a whole block.
        closed = self._segment, self._stretch
        self._segment, self._stretch = self.files.segment_at(self.size), Stretch(self.size)
        self._file = durable.SyncedFile(self._segment.path)
        self._segment_due = time.monotonic() + SEGMENT_SECONDS
        return closed

    def _set_aside_tail(self, audit: Audit) -> None:
        """Nobody was told OK about bytes past the checkpoint, and nothing shows who wrote them: never sign them."""
        tail = list(audit.unsigned_tail())
        if content := b"".join(line for segment, offset in tail for line in segment.lines(offset)):
            durable.make_directory(self.files.set_aside)
            name = f"{self.size:016d}-{sha256(content).hexdigest()[:16]}{_UNNOTED}"
            durable.write_atomically(self.files.set_aside / name, content)
        for segment, offset in reversed(tail):
            if offset:
                durable.truncate(segment.path, offset)
            else:
                durable.remove(segment.path)


def _salts(count: int) -> bytes:
    return os.urandom(count * SALT_DIGITS // 2).hex().encode()
