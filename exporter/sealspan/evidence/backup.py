"""Copies a store, live or not, as it would stand after a crash at one checkpoint."""

import os
import shutil
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from sealspan import disk, durable
from sealspan.errors import CheckFailedError, SealspanError
from sealspan.evidence.store_check import Trust, verify_store
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.files import JournalFiles
from sealspan.lake.manifest import TABLES, Manifest, empty_file, how_to_repair, pinned, read_manifest, write_manifest
from sealspan.lake.writer import DamagedFileError, read_file
from sealspan.layout import Layout


def back_up(source: Layout, destination: Path) -> Checkpoint:
    """Return the checkpoint that the copy ends at. The copy appears only once it has verified."""
    if disk.exists(destination):
        raise SealspanError(f"{destination} already exists: name a new directory")
    if destination.resolve().is_relative_to(source.root.resolve()):
        raise SealspanError("the backup cannot be inside the store")
    copy = Layout(destination.with_name(destination.name + durable.TEMPORARY_SUFFIX))
    if disk.exists(copy.root):
        raise SealspanError(f"{copy.root} is in the way: remove it if a backup that failed left it")
    journal = JournalFiles(source.journal)
    try:
        marks = journal.lifecycle_marks(), disk.modified_ns(source.signing_key)
        try:
            checkpoint = _copy(source, copy)
        finally:
            if marks != (journal.lifecycle_marks(), disk.modified_ns(source.signing_key)):
                raise SealspanError("the store was pruned, erased from or given a new key meanwhile: run this again")
        if failure := verify_store(copy, Trust())[0].failure:
            raise CheckFailedError(f"the journal does not verify, so no backup was made: {failure}")
        for file in read_manifest(copy.lake).files:
            try:
                read_file(copy.lake, file)
            except DamagedFileError:
                cause = f"the lake's file {file.path} is missing or damaged, so no backup was made"
                raise CheckFailedError(f"{cause}: {how_to_repair(file.path)}") from None
        copy.root.rename(destination)
    except BaseException:
        shutil.rmtree(copy.root, ignore_errors=True)
        raise
    durable.sync_directory(destination.parent)
    return checkpoint


def _copy(source: Layout, copy: Layout) -> Checkpoint:
    # What outsiders signed, and how far forwarding got, must not be ahead of the copy's journal.
    later = {source.journal, source.lake, source.wal, source.forensic}
    for entry in set(disk.matching(source.root, "*")) - later - {source.orders, source.writer_lock}:
        _copy_tree(entry, source, copy)
    with pinned(source.lake), ExitStack() as opened:
        manifest, checkpoint, logs = _moment(source, opened)
        _copy_journal(JournalFiles(source.journal), JournalFiles(copy.journal), checkpoint)
        for name, log in logs.items():
            _write(copy.wal / name, log)
        for name in ["views.sql", *map(empty_file, TABLES)]:
            _copy_file(source.lake / name, copy.lake / name)
        for file in manifest.files:
            with suppress(FileNotFoundError):  # Reading the copy names it.
                _copy_file(source.lake / file.path, copy.lake / file.path)
        write_manifest(copy.lake, replace(manifest, retired={}))
    _copy_tree(source.forensic, source, copy)
    return checkpoint


def _moment(source: Layout, opened: ExitStack) -> tuple[Manifest, Checkpoint, dict[str, BinaryIO]]:
    """A manifest, a later checkpoint, and the logs that hold the spans between the two."""
    while True:
        manifest, checkpoint = read_manifest(source.lake), JournalFiles(source.journal).durable_checkpoint()
        try:
            paths = disk.matching(source.wal, "*.wal")
            logs: dict[str, BinaryIO] = {path.name: opened.enter_context(path.open("rb")) for path in paths}
        except FileNotFoundError:
            continue
        if read_manifest(source.lake).flush == manifest.flush:
            return manifest, checkpoint, logs


def _copy_journal(source: JournalFiles, copy: JournalFiles, checkpoint: Checkpoint) -> None:
    durable.make_directory(copy.path)
    for segment in source.segments():
        if segment.first_seq < checkpoint.size:
            with durable.replacing(copy.path / segment.path.name) as file:
                file.writelines(islice(segment.lines(), checkpoint.size - segment.first_seq))
    for path in (source.start_path, source.erasure_mark_path, *disk.matching(source.set_aside, "*")):
        if disk.exists(path):
            _copy_file(path, copy.path / path.relative_to(source.path))
    durable.write_atomically(copy.checkpoint_path, str(checkpoint).encode())


def _copy_tree(entry: Path, source: Layout, copy: Layout) -> None:
    for path in disk.files_under(entry):
        if path.suffix != durable.TEMPORARY_SUFFIX:
            with suppress(FileNotFoundError):  # It expired or was cleared meanwhile.
                modified = path.stat().st_mtime_ns  # Gives the age of a forensic copy, and of a publication.
                _copy_file(path, target := copy.root / path.relative_to(source.root))
                os.utime(target, ns=(modified, modified))


def _copy_file(source: Path, target: Path) -> None:
    with source.open("rb") as file:
        _write(target, file)


def _write(target: Path, content: BinaryIO) -> None:
    durable.make_directory(target.parent)
    with durable.replacing(target) as file:
        shutil.copyfileobj(content, file)
