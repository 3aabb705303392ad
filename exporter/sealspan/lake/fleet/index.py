"""`shard.json`: what a shard has published. Other objects never change, so swapping it publishes in one step."""

from typing import Annotated

import msgspec

from sealspan.errors import CheckFailedError, SealspanError
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.note import MalformedNoteError
from sealspan.lake.fleet.bucket import Bucket
from sealspan.lake.manifest import LAKE_VERSION, TABLES, Manifest, empty_file

INDEX_NAME = "shard.json"
INDEX_VERSION = 1

# Readers make files of these names, so none may lead out of the shard's directory.
_BELOW = r"(/(?!\.\.?(/|\Z))[^/\x00]+)+\Z"
_LakePath = Annotated[str, msgspec.Meta(pattern=f"^lake{_BELOW}")]
# Never a lake file: `verify --lake` could then be shown another object than queries are.
_JournalPath = Annotated[str, msgspec.Meta(pattern=f"^(journal|witnessed){_BELOW}")]


class DamagedIndexError(CheckFailedError):
    def __init__(self, shard: Bucket, tag: str, cause: Exception) -> None:
        super().__init__(f"{shard}{INDEX_NAME} is damaged, until its shard runs and writes it afresh: {cause}")
        self.tag = tag


class _Versioned(msgspec.Struct, frozen=True):
    version: int


class ShardIndex(_Versioned, frozen=True):
    checkpoint: str
    first_key: str
    """Tells two journals of one origin apart. It is no reason to trust either."""
    expected: tuple[str, ...]
    published_at: int
    overdue_at: int
    """Unix seconds. A running shard publishes again before this, even with nothing new."""
    manifest: Manifest
    objects: dict[_JournalPath, str]
    """The object for each file of the journal and of its witnesses. The lake's objects are named as its files are."""

    def lake_objects(self) -> dict[str, str]:
        return {path: path for path in lake_paths(self.manifest)}


def lake_paths(manifest: Manifest) -> list[str]:
    return [f"lake/{path}" for path in (*map(empty_file, TABLES), *(file.path for file in manifest.files))]


def read_index(shard: Bucket) -> tuple[ShardIndex, str] | None:
    """The index and its tag, if the shard has published."""
    if not (found := shard.get(INDEX_NAME)):
        return None
    content, tag = found
    try:
        # The version comes first, so that a later format is never taken for damage and written over.
        if msgspec.json.decode(content, type=_Versioned).version == INDEX_VERSION:
            index = msgspec.json.decode(content, type=ShardIndex)
            msgspec.convert(lake_paths(index.manifest), list[_LakePath])
            Checkpoint.parse(index.checkpoint)
            if index.manifest.version == LAKE_VERSION:
                return index, tag
    except (ValueError, MalformedNoteError) as error:
        raise DamagedIndexError(shard, tag, error) from None
    raise SealspanError(f"{shard}{INDEX_NAME} is in a format that this release does not read")
