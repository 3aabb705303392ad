"""The journal's records about itself, and the state that they add up to. Pure."""

from dataclasses import dataclass, field

import msgspec

from sealspan.errors import SealspanError
from sealspan.journal.chain import STANDING_KINDS, DamageError
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.merkle import Frontier
from sealspan.journal.note import Note, Signer, UnknownSignerError, Verifier
from sealspan.journal.record import Draft, Record, parse_line


class Origin(msgspec.Struct):
    origin: str
    key: str


class KeyRotation(msgspec.Struct):
    key: str
    statement: str


class Seal(msgspec.Struct):
    flush: int
    root: str
    traces: int
    spans: int
    projection: int = 1


class ErasedSpan(msgspec.Struct, frozen=True, omit_defaults=True):
    """A span that may not be stored again. With `flush` and `digest`, a row that left a seal."""

    trace_id: str
    span_id: str
    flush: int | None = None
    digest: str | None = None


class Erasure(msgspec.Struct):
    by: str
    reason: str
    records: list[int]
    spans: list[ErasedSpan]


class Prune(msgspec.Struct):
    """Where the journal and the lake now begin, and all that is needed of what went before."""

    first_seq: int
    prev: str
    frontier: list[str]
    carried: list[str]
    first_flush: int

    def start(self) -> Frontier:
        return Frontier(self.first_seq, [bytes.fromhex(peak) for peak in self.frontier])


def draft_of(kind: str, body: msgspec.Struct) -> Draft:
    return Draft(kind, msgspec.to_builtins(body))


def body_of[Body: msgspec.Struct](record: Record, shape: type[Body]) -> Body:
    try:
        return msgspec.convert(record.body, shape)
    except msgspec.ValidationError as error:
        raise DamageError(record.seq, f"it is not a valid {record.kind} record: {error}") from None


def rotation(previous_hash: str, old: Signer, new: Signer) -> Draft:
    statement = Note.sign(_rotation_text(previous_hash, old.verifier, new.verifier), old, new)
    return draft_of("key_rotation", KeyRotation(str(new.verifier), str(statement)))


def _rotation_text(previous_hash: str, old: Verifier, new: Verifier) -> str:
    # Both keys are named, so that the new key's signature cannot be reused behind somebody else's key.
    return f"sealspan key rotation v1\n{previous_hash}\n{old}\n{new}\n"


@dataclass
class History:
    """What the standing records say, fed in order."""

    keys: list[tuple[int, Verifier]] = field(default_factory=list)
    """Each signing key, with the record that brought it in."""
    erased_records: set[int] = field(default_factory=set)
    erased_spans: list[ErasedSpan] = field(default_factory=list)
    erased_ids: set[tuple[str, str]] = field(default_factory=set)
    prune: Prune | None = None
    lines: list[bytes] = field(default_factory=list)

    @property
    def key(self) -> Verifier:
        return self.keys[-1][1]

    def add(self, line: bytes) -> Record:
        record = parse_line(line)
        if record.kind not in STANDING_KINDS:
            return record
        if (record.kind == "origin") != (record.seq == 0) or bool(self.keys) == (record.seq == 0):
            raise DamageError(record.seq, "record 0, and no other, must name the origin and its key")
        try:
            self._apply(record)
        except DamageError:
            raise
        except SealspanError as error:
            raise DamageError(record.seq, str(error)) from None
        self.lines.append(line)
        return record

    def _apply(self, record: Record) -> None:
        match record.kind:
            case "origin":
                self.keys.append((0, Verifier.parse(body_of(record, Origin).key)))
            case "key_rotation":
                body = body_of(record, KeyRotation)
                key, statement = Verifier.parse(body.key), Note.parse(body.statement)
                if statement.text != _rotation_text(record.prev, self.key, key) or key.name != self.key.name:
                    raise DamageError(record.seq, "its statement is about another key or another place")
                statement.verify(self.key)
                statement.verify(key)
                self.keys.append((record.seq, key))
            case "erasure":
                erasure = body_of(record, Erasure)
                self.erased_records.update(seq for seq in erasure.records if seq < record.seq)
                self.erased_spans += erasure.spans
                self.erased_ids.update((span.trace_id, span.span_id) for span in erasure.spans)
            case "prune":
                self.prune = body_of(record, Prune)

    def check_trusted(self, pinned: Verifier) -> None:
        if all(key != pinned for _, key in self.keys):
            raise UnknownSignerError(f"the key {pinned.name}+{pinned.key_id.hex()} is not one of this journal's keys")

    def check_signature(self, checkpoint: Checkpoint) -> None:
        """A checkpoint is signed by the newest key among the records that it covers."""
        keys = [key for seq, key in self.keys if seq < checkpoint.size]
        if not keys or checkpoint.origin != keys[-1].name:
            raise UnknownSignerError(f"the checkpoint is of another journal, {checkpoint.origin!r}")
        checkpoint.note.verify(keys[-1])

    def check_erased(self, seqs: list[int]) -> None:
        if unexplained := [seq for seq in seqs if seq not in self.erased_records]:
            raise DamageError(min(unexplained), "its body is missing, and no erasure record accounts for that")
