"""Chooses which small files to merge. Only neighbours merge, so each file covers one stretch of time."""

from collections.abc import Container, Iterator, Sequence
from itertools import groupby
from pathlib import PurePosixPath

from sealspan.lake.manifest import LakeFile

TARGET_BYTES = 48 << 20
"""The most rows that a merge holds in memory."""
SMALL_BYTES = 12 << 20
"""A file past this is left alone, so at full speed spans are written once."""
FAN_IN = 8


def next_merge(files: Sequence[LakeFile], avoiding: Container[str] = ()) -> list[LakeFile]:
    """The next files of one table to merge, or none."""
    for run, is_newest in _runs_of_small_files(files, avoiding):
        fitting = _fitting(run)
        if len(fitting) < len(run) or not is_newest:
            if len(fitting) > 1:
                return fitting
            continue
        # Merging like with like rewrites a row a logarithmic number of times.
        for _, group in groupby(run, lambda file: file.level):
            if len(alike := list(group)) >= FAN_IN:
                return alike
    return []


def _runs_of_small_files(files: Sequence[LakeFile], avoiding: Container[str]) -> Iterator[tuple[list[LakeFile], bool]]:
    def key(file: LakeFile) -> tuple[bool, PurePosixPath]:
        return file.memory_bytes < SMALL_BYTES and file.path not in avoiding, PurePosixPath(file.path).parent

    for (is_small, _), group in groupby(files, key):
        if is_small:
            run = list(group)
            yield run, run[-1] is files[-1]


def _fitting(run: Sequence[LakeFile]) -> list[LakeFile]:
    total = 0
    return [file for file in run if (total := total + file.memory_bytes) <= TARGET_BYTES]
