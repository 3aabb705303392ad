"""A witness's Ed25519 signature on a checkpoint, with its time (c2sp.org/tlog-cosignature). Pure."""

from datetime import UTC, datetime

from sealspan.journal.note import COSIGNATURE, BadKeyError, BadSignatureError, Note, Verifier

_TIME_BYTES = 8


def witness_key(key: Verifier) -> Verifier:
    if key.algorithm != COSIGNATURE:
        raise BadKeyError(f"{key.name}+{key.key_id.hex()} is a log's key: ask the witness for its cosignature key")
    return key


def cosigned_at(note: Note, witness: Verifier) -> datetime | None:
    """When the witness cosigned the note, or None if no line names its key. A line that does must be valid."""
    moments = []
    for value in note.signatures_by(witness):
        seconds = int.from_bytes(value[:_TIME_BYTES])
        witness.verify(f"cosignature/v1\ntime {seconds}\n{note.text}".encode(), value[_TIME_BYTES:])
        if not 0 < seconds < datetime.max.replace(tzinfo=UTC).timestamp():
            raise BadSignatureError(f"the cosignature by {witness.name} has no usable time")
        moments.append(datetime.fromtimestamp(seconds, UTC))
    return max(moments, default=None)
