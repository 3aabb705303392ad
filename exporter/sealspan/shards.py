"""A fleet is a place, in a bucket or on disk, with one store for each shard in a directory named after its origin."""

import os
import re
from pathlib import Path

from sealspan import disk
from sealspan.errors import SealspanError
from sealspan.layout import Layout

SHARD_PREFIX = "shard="
_LOCATION = re.compile(r"s3://?([\w.-]+)(/.*)?", re.IGNORECASE | re.ASCII)


class BadLocationError(SealspanError, ValueError):
    pass


def shard_directory(origin: str) -> str:
    return SHARD_PREFIX + re.sub(r"[^A-Za-z0-9]", "-", origin)


def is_remote(location: str | os.PathLike[str]) -> bool:
    return os.fspath(location).lower().startswith("s3:/")  # As a Path, a URL has lost one of its slashes.


def split_location(location: str) -> tuple[str, str]:
    """The bucket, and the prefix, which is empty or ends in a slash."""
    if not (match := _LOCATION.fullmatch(location.strip())):
        raise BadLocationError("write a fleet's location as s3://BUCKET/PREFIX")
    return match[1], "".join(f"{part}/" for part in (match[2] or "").split("/") if part)


def shards_in(root: Path) -> list[Layout]:
    """The stores of a fleet; none if `root` is anything else, such as one store."""
    try:
        return [Layout(path) for path in disk.matching(root, f"{SHARD_PREFIX}*") if disk.is_dir(path)]
    except PermissionError:
        if disk.is_dir(Layout(root).lake):  # Analysts may enter a store's directory, but not list it.
            return []
        raise


def stores_in(root: Path) -> list[Layout]:
    return shards_in(root) or [Layout(root)]
