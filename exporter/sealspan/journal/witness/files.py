"""The `witnessed` directory of a store: what outsiders have been shown, what they signed, and what is going wrong."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from sealspan import disk, durable
from sealspan.errors import CheckFailedError
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.note import MalformedNoteError


class Trouble(msgspec.Struct, frozen=True):
    """The writer's own, unsigned note that a destination is not taking checkpoints."""

    destination: str
    since: str
    cause: str
    conflict: bool


@dataclass(frozen=True)
class WitnessedFiles:
    path: Path

    @property
    def pruned_hashes_path(self) -> Path:
        return self.path / "pruned-hashes.json"

    @property
    def directory_note_path(self) -> Path:
        """Names the directory that was last published to."""
        return self.path / "directory.path"

    def checkpoint_path(self, destination_id: str) -> Path:
        """The newest checkpoint that a destination took, with its cosignature if it gave one."""
        return self.path / f"{destination_id}.checkpoint"

    def trouble_path(self, destination_id: str) -> Path:
        return self.path / f"{destination_id}.trouble"

    def token_path(self, size: int) -> Path:
        """An authority's reply. The checkpoint that it stamps lies beside it, under the same stem."""
        return self.path / "timestamps" / f"{size:016d}.tsr"

    def checkpoint_paths(self) -> list[Path]:
        return disk.matching(self.path, "*.checkpoint")

    def cosigned_paths(self) -> list[Path]:
        return disk.matching(self.path, "witness-*.checkpoint")

    def trouble_paths(self) -> list[Path]:
        return disk.matching(self.path, "*.trouble")

    def token_paths(self) -> list[Path]:
        """Oldest first."""
        return disk.matching(self.path, "timestamps/" + "[0-9]" * 16 + ".tsr")


def keep(path: Path, content: bytes) -> None:
    durable.make_directory(path.parent, private=False)
    durable.write_atomically(path, content)


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        return Checkpoint.parse(path.read_bytes().decode())
    except (MalformedNoteError, UnicodeDecodeError) as error:
        raise MalformedNoteError(f"{path} is damaged: {error}") from None


def read_trouble(path: Path) -> Trouble | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Trouble)
    except FileNotFoundError:
        return None
    except ValueError:
        raise CheckFailedError(f"{path} is damaged") from None
