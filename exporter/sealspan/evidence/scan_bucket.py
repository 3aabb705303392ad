"""Searches every object of a fleet, listed in an index or not, and keeps no copy of any."""

import errno
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import IO, BinaryIO, cast

from sealspan.errors import SealspanError
from sealspan.evidence.scan import Opener, Search, Sighting
from sealspan.lake.fleet.bucket import Bucket, NoObjectError, StorageError
from sealspan.lake.fleet.index import INDEX_NAME

_IN_MEMORY_BYTES = 128 << 20


def search_bucket(search: Search, location: str) -> Iterator[Sighting]:
    bucket = Bucket.at(location)

    def listing() -> dict[str, Opener]:
        names = list(bucket.tags())
        files: dict[str, Opener] = {name: partial(_open, bucket, name) for name in names}
        for name, version in _earlier_versions(bucket, names, search.problems):
            files[f"{name} (version {version})"] = partial(_open, bucket, name, version)
        if not files:  # A mistyped prefix must not read as "gone".
            raise SealspanError(f"there is nothing in {bucket}")
        return files

    return search.in_changing(str(bucket), listing)


def _earlier_versions(bucket: Bucket, names: Sequence[str], problems: list[str]) -> list[tuple[str, str]]:
    """Listing them takes a right that readers need not have, which matters only if the bucket keeps any."""
    try:
        return bucket.earlier_versions()
    except StorageError as error:
        # An index is written in every round, so it has a version even if versioning came late.
        telling = [name for name in names if name.endswith(INDEX_NAME)] or names[:1]
        problem = f"the earlier versions that the bucket keeps: {error}"
        if problem not in problems and any(map(bucket.is_versioned, telling)):
            problems.append(problem)
        return []


def _open(bucket: Bucket, name: str, version: str | None = None) -> IO[bytes]:
    with ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES))
        try:
            bucket.download(name, cast(BinaryIO, file), version)
        except StorageError as error:
            raise OSError(errno.ENOENT if isinstance(error, NoObjectError) else errno.EIO, str(error)) from None
        on_failure.pop_all()
    file.seek(0)
    return file
