"""Coverage-guided fuzzing of the store's verifier: python -m tests.fuzz.fuzz_journal -max_total_time=60

Each input is tried in two ways. As the bytes of a segment, it passes only if it holds the signed records. As a list of
bodies that someone with the key has chained and signed, it gets a verdict, never a crash.
"""

import tempfile
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["sealspan.journal", "sealspan.evidence"]):
    from sealspan.evidence.store_check import verify_store
    from sealspan.evidence.trust import Trust
    from sealspan.journal.checkpoint import Checkpoint
    from sealspan.journal.files import JournalFiles
    from sealspan.journal.keys import load_signer
    from sealspan.journal.merkle import root_of
    from sealspan.journal.record import NO_PREVIOUS, format_line, parse_line

from sealspan.layout import Layout
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import RotateKey
from tests.fuzz.running import fuzz
from tests.support.otlp import action, open_store, send

HOUSEKEEPING = [
    b'erasure {"by":"a","reason":"b","records":[1],"spans":[{"flush":1,"span_id":"01","trace_id":"02"}]}',
    b'prune {"carried":[],"first_flush":1,"first_seq":0,"frontier":[],"prev":""}',
    b'policy {"approvers":[],"rules":[]}',
    b'approval {"approval":{"decision":"approved","request_seq":1,"statement":"s"},"evidence":"signed"}',
    b'action {"action":{"approval_required":true,"approval_seq":1},"evidence":"executor","outcome":{"state":"sent"}}',
]


def verdict_on(layout, segment, checkpoint):
    files = JournalFiles(layout.journal)
    files.segment_at(0).path.write_bytes(segment)
    files.checkpoint_path.write_bytes(str(checkpoint).encode())
    return verify_store(layout, Trust())[0]


def chained(data):
    """Each line of `data` is a kind, a space and a body."""
    lines, leaves, previous = [], [], NO_PREVIOUS.encode()
    for seq, entry in enumerate(data.split(b"\n")):
        kind, _, body = entry.partition(b" ")
        line, leaf = format_line(seq, previous, kind, b"2027-01-02T03:04:05.000000000Z", body, b"00" * 16)
        lines.append(line)
        leaves.append(leaf)
        previous = leaf.hex().encode()
    return b"".join(lines), leaves


def check(layout, signer, sound, checkpoint, data):
    if data.startswith(b"{"):
        assert bool(verdict_on(layout, data, checkpoint).failure) or data.startswith(sound)
    else:
        segment, leaves = chained(data)
        assert dict(verdict_on(layout, segment, Checkpoint.sign(len(leaves), root_of(leaves), signer)).fields())


def main(layout):
    with open_store(layout.root) as store:
        signer = load_signer(layout.signing_key)
        send(store, action("deploy"))
        carry_out(store, RotateKey())
    files = JournalFiles(layout.journal)
    lines = list(files.segment_at(0).lines())
    origin, *others = (b"%b %b" % (record.kind.encode(), record.body_json) for record in map(parse_line, lines))
    sound, checkpoint = b"".join(lines), files.checkpoint()
    assert not verdict_on(layout, sound, checkpoint).failure
    seeds = [sound, *(b"\n".join([origin, other]) for other in [*others, *HOUSEKEEPING])]
    fuzz(partial(check, layout, signer, sound, checkpoint), seeds, max_len=4096)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Layout(Path(folder, "data")))
