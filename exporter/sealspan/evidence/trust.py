"""What the person verifying brings from outside the evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sealspan.errors import CheckFailedError
from sealspan.evidence.outside import OutsideTrust
from sealspan.evidence.verdict import Verdict
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.housekeeping import History
from sealspan.journal.note import BadKeyError, UnknownSignerError, Verifier


@dataclass(frozen=True)
class Trust:
    keys: tuple[Verifier, ...] = ()
    """Each journal must have had one of these among its keys."""
    key_source: str = "the caller"
    checkpoints: tuple[Checkpoint, ...] = ()
    outside: OutsideTrust = field(default_factory=OutsideTrust)

    def check_signature(self, history: History, checkpoint: Checkpoint, verdict: Verdict) -> None:
        """Check that a trusted key leads, through rotations, to the one that signed the checkpoint."""
        own = [key for _, key in history.keys]
        if self.keys:
            key = max(self.keys, key=lambda key: (key in own, key.name == checkpoint.origin))
            source = self.key_source
        else:
            key, source = own[0], "the journal itself, so a wholly replaced store would pass: pin one with --key"
        verdict.key = f"{key.name}+{key.key_id.hex()}, from {source}"
        try:
            history.check_trusted(key)
            history.check_signature(checkpoint)
        except CheckFailedError as error:
            verdict.signature = "unknown key" if isinstance(error, UnknownSignerError) else "invalid"
            raise
        verdict.signature = "valid"


def load_verifiers(path: Path) -> Iterator[Verifier]:
    """Read a file of keys, one on each line. Empty lines and those that begin with # are skipped."""
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").split("\n")]
    except UnicodeDecodeError:
        raise BadKeyError(f"{path} is not UTF-8 text") from None
    keys = {number: line for number, line in enumerate(lines, 1) if line and not line.startswith("#")}
    if not keys:
        raise BadKeyError(f"{path} holds no key: write it with `sealspan keys public`")
    for number, line in keys.items():
        try:
            yield Verifier.parse(line)
        except BadKeyError as error:
            raise BadKeyError(f"{path}, line {number}: {error}") from None
