"""What a bucket holds that publishing this store would destroy."""

from pathlib import Path

from sealspan import disk, durable
from sealspan.journal import merkle
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.reader import JournalReader
from sealspan.lake.fleet.index import ShardIndex


def other_history(index: ShardIndex, journal: JournalReader, note: Path) -> str | None:
    """`note` keeps a conflict on record for when pruning has left nothing to compare."""
    theirs = Checkpoint.parse(index.checkpoint)
    if index.first_key != str(journal.history.keys[0][1]):
        return f"another journal, of the origin {theirs.origin!r}"
    if theirs.size > journal.size:
        conflict = f"a longer history ({theirs.size} records, against {journal.size} here)"
    elif _continues(journal, theirs) if theirs.size >= journal.first_seq else not disk.exists(note):
        note.unlink(missing_ok=True)
        return None
    else:
        conflict = "a history that this journal does not continue"
    if not disk.exists(note):
        durable.write_atomically(note, index.checkpoint.encode())
    return conflict


def _continues(journal: JournalReader, theirs: Checkpoint) -> bool:
    proof = journal.prove_consistency(theirs.size)
    try:
        merkle.check_consistency(theirs.size, theirs.root, journal.size, journal.checkpoint.root, proof)
    except merkle.BadProofError:
        return False
    return True
