"""C2SP checkpoints: a signed note that states a log's origin, size and root (c2sp.org/tlog-checkpoint)."""

import binascii
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sealspan.errors import SealspanError
from sealspan.journal.note import MalformedNoteError, Note, Signer, decode_base64, encode_base64

_TEXT = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([^\n]{44})\n(?:[^\n]+\n)*")


@dataclass(frozen=True)
class Checkpoint:
    """What a note claims. It is trusted only after `note.verify`."""

    origin: str
    size: int
    root: bytes
    note: Note

    @classmethod
    def parse(cls, signed: str) -> Self:
        note = Note.parse(signed)
        try:
            if (match := _TEXT.fullmatch(note.text)) and len(root := decode_base64(match[3])) == 32:
                return cls(match[1], int(match[2]), root, note)
        except binascii.Error:
            pass
        raise MalformedNoteError("not a checkpoint: that is an origin, a size and a root hash, one on each line")

    @classmethod
    def sign(cls, size: int, root: bytes, signer: Signer) -> Self:
        origin = signer.verifier.name
        return cls(origin, size, root, Note.sign(f"{origin}\n{size}\n{encode_base64(root)}\n", signer))

    def __str__(self) -> str:
        return str(self.note)


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint that a person kept, whatever their editor did to line ends and margins."""
    try:
        lines = path.read_text(encoding="utf-8-sig").strip().split("\n")
        return Checkpoint.parse("".join(line.strip() + "\n" for line in lines))
    except UnicodeDecodeError:
        raise SealspanError(f"{path} is not UTF-8 text") from None
    except MalformedNoteError as error:
        raise SealspanError(f"{path}: {error}") from None
