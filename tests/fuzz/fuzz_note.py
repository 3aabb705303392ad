"""Coverage-guided fuzzing of notes, keys and policies: python -m tests.fuzz.fuzz_note -max_total_time=60

Any text is refused with one of our errors or has one spelling only, and no other text passes for the signed one.
"""

from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["sealspan"]):
    from sealspan.errors import SealspanError
    from sealspan.journal.checkpoint import Checkpoint
    from sealspan.journal.merkle import EMPTY_ROOT
    from sealspan.journal.note import COSIGNATURE, Signature, Signer, Verifier
    from sealspan.journal.witness.cosignature import cosigned_at
    from sealspan.journal.witness.policy import parse_policy

from tests.fuzz.running import fuzz

LOG = Signer.generate("log.example")
WITNESS = Verifier("witness.example", LOG.verifier.public_key, COSIGNATURE)
SIGNED = Checkpoint.sign(7, EMPTY_ROOT, LOG)
COSIGNED = (1).to_bytes(8) + LOG.sign(f"cosignature/v1\ntime 1\n{SIGNED.note.text}".encode())
SEEDS = [
    f"{SIGNED}{Signature(WITNESS.name, WITNESS.key_id, COSIGNED)}",
    str(WITNESS),
    LOG.private_text(),
    f"log {LOG.verifier}\nwitness w {WITNESS} https://w.example\ngroup g any w\ngroup h 1 g\nquorum h\n",
]


def check(data):
    text = data.decode(errors="replace")
    with suppress(SealspanError):
        checkpoint = Checkpoint.parse(text)
        assert str(checkpoint) == text
        assert not cosigned_at(checkpoint.note, WITNESS) or checkpoint.note.text == SIGNED.note.text
        checkpoint.note.verify(LOG.verifier)
        assert checkpoint.note.text == SIGNED.note.text
    with suppress(SealspanError):
        assert str(Verifier.parse(text)) == text.strip()
    with suppress(SealspanError):
        assert Signer.parse(text).verifier == LOG.verifier
    with suppress(SealspanError):
        quorum = parse_policy(text).quorum
        assert not quorum or quorum.reach({}) is None


if __name__ == "__main__":
    fuzz(check, [seed.encode() for seed in SEEDS], max_len=1024)
