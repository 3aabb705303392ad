from datetime import UTC, datetime

import pytest

from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.note import BadSignatureError, Note, Signature, Verifier
from sealspan.journal.witness.cosignature import cosigned_at
from tests.support.outsiders import SmallWitness
from tests.support.tools import vectors


def published(name):
    path = vectors("cosignature") / name
    note = Checkpoint.parse(path.with_suffix(".checkpoint").read_bytes().decode()).note
    return note, Verifier.parse(path.with_suffix(".vkey").read_text())


@pytest.mark.parametrize("name", ["witness1", "witness2"])
def test_published_cosignatures_verify(name):
    assert cosigned_at(*published(name)) == datetime.fromtimestamp(1767139200, UTC)


def test_another_witnesss_line_counts_for_nothing():
    assert cosigned_at(published("witness1")[0], published("witness2")[1]) is None


def test_the_time_the_signature_and_the_text_are_all_covered():
    note, key = published("witness2")
    [line] = note.signatures
    values = [line.value[:at] + bytes([line.value[at] ^ 1]) + line.value[at + 1 :] for at in range(len(line.value))]
    changed = [Note(note.text, (Signature(line.name, line.key_id, value),)) for value in [*values, line.value[:5]]]
    for other in [*changed, Note(note.text.replace("300", "301"), note.signatures)]:
        with pytest.raises(BadSignatureError):
            cosigned_at(other, key)


@pytest.mark.parametrize("seconds", [0, 253402300800, 2**63 - 1])
def test_a_time_that_is_none_is_refused(tmp_path, seconds):
    with SmallWitness(tmp_path) as witness, pytest.raises(BadSignatureError, match="no usable time"):
        cosigned_at(Note("text\n", (witness.cosignature("text\n", seconds),)), witness.key)
