"""Where things are in a store."""

from dataclasses import dataclass
from pathlib import Path

from sealspan import disk
from sealspan.errors import SealspanError


class NoStoreError(SealspanError):
    def __init__(self, root: Path) -> None:
        if disk.is_dir(Layout(root).journal):
            problem = f"{root} has a journal but no lake: restore it, or copy the records again with `sealspan rebuild`"
        else:
            problem = f"there is no store in {root}: start one with `sealspan serve`, or name yours with --data"
        super().__init__(problem)


@dataclass(frozen=True)
class Layout:
    root: Path

    def __post_init__(self) -> None:
        try:
            str(self.root.absolute()).encode()
        except UnicodeEncodeError:
            raise SealspanError(f"{self.root} is not a UTF-8 path, which DuckDB and Arrow need: rename it") from None

    @property
    def journal(self) -> Path:
        return self.root / "journal"

    @property
    def lake(self) -> Path:
        return self.root / "lake"

    @property
    def wal(self) -> Path:
        return self.root / "wal"

    @property
    def forensic(self) -> Path:
        return self.root / "forensic"

    @property
    def witnessed(self) -> Path:
        """What outside parties have signed about the journal."""
        return self.root / "witnessed"

    @property
    def orders(self) -> Path:
        return self.root / "orders"

    @property
    def signing_key(self) -> Path:
        return self.root / "keys" / "signing.key"

    @property
    def writer_lock(self) -> Path:
        return self.root / "writer.lock"


def existing_store(root: Path) -> Layout:
    if not disk.is_dir((layout := Layout(root)).journal):
        raise NoStoreError(root)
    return layout
