"""Simulates power loss: remembers what has been synced, and lays out what a disk could hold afterwards."""

import os
import stat
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest import mock

from sealspan import durable


@dataclass
class Disk:
    """Contents by inode: bytes for a file, and for a directory its names with their inodes."""

    root: int
    synced: dict = field(default_factory=dict)
    cached: dict = field(default_factory=dict)

    def lay_out(self, path, rng=None, inode=None):
        """Without `rng` all that was not synced is lost; with it, any part of that may have reached the disk."""
        inode = self.root if inode is None else inode
        cached = self.cached[inode]
        synced = self.synced.get(inode, type(cached)())
        if isinstance(cached, dict):
            path.mkdir(mode=0o700)
            for name, child in (cached if rng and rng.random() < 0.5 else synced).items():
                self.lay_out(path / name, rng, child)
        else:
            path.write_bytes(_partly_written(synced, cached, rng) if rng else synced)
            path.chmod(0o600)


def _partly_written(synced, cached, rng):
    if not cached.startswith(synced):  # Overwritten within a sector, or truncated.
        return rng.choice([synced, cached])
    cut = rng.randint(len(synced), len(cached))
    return rng.choice([synced, cached, cached[:cut], cached[:cut].ljust(len(cached), b"\0")])


@contextmanager
def watching(root, before_sync):
    """Call `before_sync` with the state of the disk just before each sync under `root`."""
    synced, cached, held = {}, {}, []

    def scan(path):
        status = path.stat()
        if status.st_ino not in cached:
            held.append(os.open(path, os.O_RDONLY))  # So that the inode's number is not used again.
        is_directory = stat.S_ISDIR(status.st_mode)
        cached[status.st_ino] = (
            {child.name: scan(child) for child in path.iterdir()} if is_directory else path.read_bytes()
        )
        return status.st_ino

    def sync(descriptor):
        before_sync(Disk(scan(root), dict(synced), dict(cached)))
        inode = os.fstat(descriptor).st_ino
        synced[inode] = cached[inode]

    try:
        with mock.patch.object(os, "fsync", sync), mock.patch.object(durable, "sync_data", sync):
            yield
    finally:
        for descriptor in held:
            os.close(descriptor)
