"""Inputs on which a fuzzer once found a crash."""

from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.files import JournalFiles
from sealspan.journal.note import Signer
from sealspan.journal.record import NO_PREVIOUS, format_line
from tests.support.publishing import verify


def test_a_journal_that_names_no_origin_fails_at_its_first_record(tmp_path):
    line, leaf = format_line(0, NO_PREVIOUS.encode(), b"action", b"2027-01-02T03:04:05.000000000Z", b"{}", b"00" * 16)
    files = JournalFiles(tmp_path / "journal")
    files.path.mkdir()
    files.segment_at(0).path.write_bytes(line)
    files.checkpoint_path.write_bytes(str(Checkpoint.sign(1, leaf, Signer.generate("anyone"))).encode())
    verdict = verify(tmp_path)
    assert (verdict["exit"], verdict["first_bad_sequence"]) == (1, 0)
