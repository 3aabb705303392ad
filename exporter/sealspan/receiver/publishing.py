"""Publishes checkpoints on a timer, and keeps a restored writer from forking what was published."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import msgspec
from prometheus_client import Counter, Gauge

from sealspan import disk, durable, times
from sealspan.config import Config
from sealspan.config.publish import PublishConfig
from sealspan.errors import CheckFailedError, SealspanError, UnavailableError
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.keys import load_signer
from sealspan.journal.note import Signer
from sealspan.journal.witness.client import ConflictError
from sealspan.journal.witness.destinations import Destination, Directory, Timestamps, Witness
from sealspan.journal.witness.files import Trouble, WitnessedFiles, keep, read_checkpoint, read_trouble
from sealspan.journal.witness.tree import OtherJournalError, Tree
from sealspan.layout import Layout
from sealspan.receiver.background import Job, cause_of

log = logging.getLogger(__name__)

_LABELS = ["destination"]
AGE = Gauge("sealspan_publish_age_seconds", "Time since the destination last took a checkpoint.", _LABELS)
RECORDS = Gauge("sealspan_publish_records", "Records under the last checkpoint that it took.", _LABELS)
CONFLICT = Gauge("sealspan_publish_conflict", "1 if it holds a checkpoint that this journal does not extend.", _LABELS)
FAILURES = Counter("sealspan_publish_failures", "Rounds in which it took no checkpoint.", _LABELS)


class WouldForkError(SealspanError):
    def __init__(self, holder: object, cause: object) -> None:
        super().__init__(
            f"writing to this store would fork its published history. {holder}: {cause}. "
            "Restore a newer backup, or go on under a new origin: see 'After a restore' in docs/witnesses.md"
        )


def publishing_jobs(layout: Layout, config: Config) -> list[Job]:
    """One job for each destination, so that none waits for another."""
    files, publish = WitnessedFiles(layout.witnessed), config.publish
    usual = publish.interval.total_seconds()
    timed: list[tuple[Destination, float]] = [(keeper, usual) for keeper in _keepers(files, publish)]
    if stamps := publish.timestamps:
        authority = Timestamps(files, stamps.url, stamps.certificate, publish.timeout.total_seconds())
        timed.append((authority, stamps.interval.total_seconds()))
    if publish.directory and publish.directory.resolve().is_relative_to(layout.root.resolve()):
        raise SealspanError("publish.directory is inside the store, and would be lost or restored with it")
    for path in set(files.trouble_paths()) - {destination.trouble_path for destination, _ in timed}:
        durable.remove(path)
    key_path = config.signing_key_path(layout)
    return [
        Job(f"publishing to {d.name}", interval, _Publisher(layout, key_path, d).run, retry_interval=usual)
        for d, interval in timed
    ]


class _Publisher:
    def __init__(self, layout: Layout, key_path: Path, destination: Destination) -> None:
        self._layout, self._key_path, self._destination = layout, key_path, destination
        name = destination.name
        self._records, self._conflict = RECORDS.labels(name), CONFLICT.labels(name)
        self._failures = FAILURES.labels(name)
        self._taken_at = time.time()
        with suppress(OSError, CheckFailedError):  # A restart must not hide an outage.
            self._taken_at = destination.copy_path.stat().st_mtime
            self._records.set(read_checkpoint(destination.copy_path).size)
        AGE.labels(name).set_function(lambda: time.time() - self._taken_at)

    def run(self) -> None:
        try:
            tree = Tree.of_store(self._layout)
            # Or whoever can write to this disk could have the checkpoint outside replaced by an unsigned one.
            tree.checkpoint.note.verify(load_signer(self._key_path).verifier)
            self._destination.publish(tree)
        except Exception as error:
            self._failures.inc()
            if _is_fork(error):
                self._conflict.set(1)
            _note_trouble(self._destination, error)
            raise
        self._taken_at = time.time()
        self._records.set(tree.checkpoint.size)
        self._conflict.set(0)
        if disk.exists(self._destination.trouble_path):
            durable.remove(self._destination.trouble_path)


def published_checkpoints(layout: Layout, config: Config) -> list[Checkpoint]:
    """What outsiders hold, for the audit at start to check. Raises if the journal is known not to extend it.

    A destination that cannot be asked in time is passed over, unless it has shown a conflict before.
    """
    files = WitnessedFiles(layout.witnessed)
    keepers = _keepers(files, config.publish)
    if not keepers and not disk.exists(files.path):
        return []
    if disk.exists(layout.journal):
        tree = Tree.of_store(layout)
    elif disk.exists(key_path := config.signing_key_path(layout)):
        tree = Tree.empty(load_signer(key_path))
    else:
        tree = Tree.empty(Signer.generate(config.journal.origin or "new"))
        keepers = [keeper for keeper in keepers if not isinstance(keeper, Witness)]  # None can know an unborn key.
    held = _own_copies(files, tree) + _ask(keepers, tree, config.publish.timeout.total_seconds())
    for path in files.trouble_paths():
        if (trouble := read_trouble(path)) and trouble.conflict:
            raise WouldForkError(f"{path} notes a conflict with {trouble.destination}", trouble.cause)
    # The audit checks the head anyway, and has no roots from before the pruning.
    return [c for c in {c.size: c for c in held}.values() if tree.first_seq <= c.size < tree.checkpoint.size]


def _keepers(files: WitnessedFiles, publish: PublishConfig) -> list[Directory | Witness]:
    """The destinations that remember a checkpoint."""
    witnesses = [Witness(files, w.url, w.verifier, publish.timeout.total_seconds()) for w in publish.witnesses]
    return [Directory(files, publish.directory), *witnesses] if publish.directory else [*witnesses]


def _own_copies(files: WitnessedFiles, tree: Tree) -> list[Checkpoint]:
    copies = []
    for path in files.checkpoint_paths():
        try:
            tree.check_extends(copy := read_checkpoint(path))
            copies.append(copy)
        except ConflictError as error:
            raise WouldForkError(path, error) from None
        except CheckFailedError as error:
            log.warning("the journal was not compared with %s: %s", path, error)
    return copies


def _ask(keepers: Sequence[Directory | Witness], tree: Tree, seconds: float) -> list[Checkpoint]:
    answers = [_in_background(keeper, tree) for keeper in keepers]
    deadline, held = time.monotonic() + seconds, []
    for keeper, answer in zip(keepers, answers, strict=True):
        try:
            if checkpoint := answer.result(max(deadline - time.monotonic(), 0)):
                held.append(checkpoint)
                if (noted := read_trouble(keeper.trouble_path)) and noted.conflict:
                    durable.remove(keeper.trouble_path)
        except OtherJournalError as error:
            raise SealspanError(f"publish.directory: {error}. Restore that journal, or name a new directory") from None
        except ConflictError as error:
            if tree.checkpoint.size:
                _note_trouble(keeper, error)  # Or a restart during an outage would get past this check.
            raise WouldForkError(keeper.name, error) from None
        except (OSError, SealspanError) as error:
            cause = error if answer.done() else UnavailableError(f"it did not answer within {seconds:g} s")
            log.warning("starting without knowing what %s has seen: %s", keeper.name, cause)
    return held


def _in_background(keeper: Directory | Witness, tree: Tree) -> Future[Checkpoint | None]:
    """Not in a pool, whose threads are waited for at exit: a read from a dead mount may never return."""
    answer: Future[Checkpoint | None] = Future()

    def ask() -> None:
        try:
            answer.set_result(keeper.compare(tree))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, name=f"asking {keeper.name}", daemon=True).start()
    return answer


def _is_fork(error: Exception) -> bool:
    return isinstance(error, ConflictError) and not isinstance(error, OtherJournalError)


def _note_trouble(destination: Destination, error: Exception) -> None:
    """The note keeps the time at which the trouble began, and an outage never replaces a conflict."""
    noted = read_trouble(destination.trouble_path)
    if not noted or (_is_fork(error) and not noted.conflict):
        trouble = Trouble(destination.name, times.format_time(times.now())[:19] + "Z", cause_of(error), _is_fork(error))
        keep(destination.trouble_path, msgspec.json.encode(trouble))
