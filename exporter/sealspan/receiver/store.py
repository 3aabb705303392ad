"""The one writer of a store: group commit, flushing and compaction in the background, and recovery."""

import fcntl
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from sealspan import durable
from sealspan.config import Config
from sealspan.config.store import MIB
from sealspan.errors import CheckFailedError, SealspanError, UnavailableError
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.note import Verifier
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import Draft, Record
from sealspan.journal.writer import encode
from sealspan.layout import Layout
from sealspan.receiver import metrics
from sealspan.receiver.background import cause_of
from sealspan.receiver.lifecycle.erasure import finish_erasures
from sealspan.receiver.lifecycle.retention import finish_pruning
from sealspan.receiver.session import Commit, Session
from sealspan_processors.batch import Batch
from sealspan_processors.redact import Redactor

log = logging.getLogger(__name__)

FLUSH_SECONDS = 0.75
FLUSH_BYTES = 24 * MIB
BACKLOG_WAIT_SECONDS = 5
RETRY_SECONDS = 1
UPKEEP_SECONDS = 30


class StoreLockedError(SealspanError):
    pass


@dataclass
class _Waiting:
    commit: Commit
    generation: int | None
    done: bool = False
    error: UnavailableError | None = None


class Store:
    """Thread-safe. After a failed write nothing is acknowledged until the disk has been read again."""

    def __init__(self, layout: Layout, config: Config) -> None:
        self.layout, self.config = layout, config
        self.generation = 0
        """Goes up with each recovery, after which state derived from the journal must be reloaded."""
        self._lock_descriptor = _lock(layout)
        try:
            self._session = self._open_session()
        except BaseException as error:
            os.close(self._lock_descriptor)
            if isinstance(error, CheckFailedError):
                raise SealspanError(f"the journal is damaged, so nothing is written to it: {error}") from None
            raise
        self._failure: str | None = None
        self._queue: list[_Waiting] = []
        self._committing = False
        self._turn = threading.Condition()
        self._flushing = threading.RLock()
        self._flushing_since: float | None = None
        self._flushed = threading.Condition()
        self._flush_wanted, self._compaction_wanted, self._closing = (threading.Event() for _ in range(3))
        self._threads = [
            threading.Thread(target=work, name=work.__name__, daemon=True)
            for work in (self._keep_flushing, self._keep_compacting)
        ]
        for thread in self._threads:
            thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def size(self) -> int:
        """How many records are under the newest signed checkpoint."""
        return self._session.journal.checkpoint.size

    @property
    def digest_key(self) -> bytes:
        return self._session.digest_key

    @property
    def key(self) -> Verifier:
        return self._session.journal.history.key

    def new_redactor(self) -> Redactor:
        return Redactor(self.config.redaction, self.digest_key)

    def reader(self) -> JournalReader:
        return self._session.reader()

    def free_bytes(self) -> int:
        disk = os.statvfs(self._lock_descriptor)
        return disk.f_bavail * disk.f_frsize

    def lake_lag(self) -> float:
        since = self._flushing_since or self._session.unflushed_since
        return time.monotonic() - since if since else 0

    def check_ready(self) -> None:
        if self._failure:
            raise UnavailableError(f"the store cannot be written: {self._failure}")
        if self.free_bytes() < self.config.receiver.min_free_mib * MIB:
            raise UnavailableError(f"the disk has less than {self.config.receiver.min_free_mib} MiB free")

    def add_spans(self, batch: Batch) -> int:
        """Return, with how many were new, once the spans are synced and their actions journaled and signed."""
        if self._session.unflushed_bytes >= FLUSH_BYTES:
            with self._flushed:
                self._flush_wanted.set()
                if not self._flushed.wait_for(self._has_room, BACKLOG_WAIT_SECONDS):
                    raise UnavailableError("the lake is not keeping up")
        return self._commit(Commit(batch)).stored_spans

    def append_records(self, drafts: Sequence[Draft], generation: int | None = None) -> list[Record]:
        """Return once the records are synced and signed. With `generation`, write nothing after a recovery."""
        return list(self._commit(Commit(entries=list(map(encode, drafts))), generation).records)

    def flush(self) -> None:
        """Make all that is acknowledged visible to queries."""
        with self._flushing, self._stopping_on_failure("flush"):
            self._flushing_since = self._session.unflushed_since
            self._session.flush()
            self._flushing_since = None

    @contextmanager
    def maintaining(self, step: str) -> Iterator[Session]:
        """The session, flushed, with no flush or compaction beside the caller. Commits go on."""
        with self._flushing, self._session.lake.rewriting:
            if self._closing.is_set():
                raise UnavailableError("the receiver is stopping")
            self.flush()
            with self._stopping_on_failure(step):
                yield self._session
            self.flush()

    def close(self) -> None:
        self._closing.set()
        self._flush_wanted.set()
        self._compaction_wanted.set()
        for thread in self._threads:
            thread.join()
        try:
            self.flush()
            self._attempt("compaction", self._compact)
            self._attempt("compaction", lambda: self._session.lake.delete_retired(grace=0))
        except UnavailableError as error:
            log.error("%s; what was acknowledged reaches the lake at the next start", error)
        finally:
            self._session.close()
            os.close(self._lock_descriptor)

    def _open_session(self, extends: Checkpoint | None = None) -> Session:
        session = Session(self.layout, self.config, extends)
        try:
            finish_erasures(session)
            finish_pruning(session)
        except BaseException:
            session.close()
            raise
        return session

    def _has_room(self) -> bool:
        return bool(self._failure) or self._session.unflushed_bytes < FLUSH_BYTES * 1.25

    def _commit(self, commit: Commit, generation: int | None = None) -> Commit:
        """Whoever finds no commit under way writes for everyone who is waiting."""
        waiting = _Waiting(commit, generation)
        with self._turn:
            self._queue.append(waiting)
            while self._committing and not waiting.done:
                self._turn.wait()
            group = []
            if not waiting.done:
                group, self._queue, self._committing = self._queue, [], True
        if group:
            self._lead(group)
        if waiting.error:
            raise UnavailableError(str(waiting.error))
        return commit

    def _lead(self, group: list[_Waiting]) -> None:
        failure: UnavailableError | None = UnavailableError("the commit was interrupted")
        try:
            session = self._session  # Read first: a newer generation then only refuses more.
            for waiting in group:
                if waiting.generation not in (None, self.generation):
                    waiting.error = UnavailableError("the store has just recovered")
            self.check_ready()
            with metrics.COMMIT_SECONDS.time(), self._stopping_on_failure("commit", session=session):
                session.commit([waiting.commit for waiting in group if not waiting.error])
            failure = None
        except UnavailableError as error:
            failure = error
        finally:
            with self._turn:
                for waiting in group:
                    waiting.done, waiting.error = True, waiting.error or failure
                self._committing = False
                self._turn.notify_all()

    @contextmanager
    def _stopping_on_failure(self, step: str, session: Session | None = None) -> Iterator[None]:
        session = session or self._session
        try:
            yield
        except Exception as error:
            if isinstance(error, SealspanError) and not session.closed:
                raise  # A refusal, such as of an unknown id: nothing is half written.
            # A retried sync can succeed although the pages are lost, so nothing is retried in place.
            session.close()
            if session is self._session and not self._failure:
                self._failure = cause_of(error)
                metrics.STORE_FAILURES.labels(step).inc()
                log.error("%s failed, so nothing is acknowledged until recovery: %s", step, self._failure)
            raise UnavailableError(f"the store cannot be written: {self._failure or cause_of(error)}") from None

    def _keep_flushing(self) -> None:
        while not self._closing.is_set():
            since = self._session.unflushed_since
            wait = since + FLUSH_SECONDS - time.monotonic() if since else FLUSH_SECONDS / 2
            wanted = self._flush_wanted.wait(RETRY_SECONDS if self._failure else wait)
            self._flush_wanted.clear()
            if self._failure:
                self._attempt("recovery", self._recover)
            elif since or (wanted and self._session.unflushed_bytes):
                self._attempt("flush", self.flush)
                self._compaction_wanted.set()
            with self._flushed:
                self._flushed.notify_all()

    def _recover(self) -> None:
        with self._flushing, self._session.lake.rewriting:
            if not os.path.samestat(os.fstat(self._lock_descriptor), self.layout.writer_lock.stat()):
                raise SealspanError("the store was replaced under the receiver: restart it")
            session = self._open_session(extends=self._session.journal.checkpoint)
            self.generation += 1
            self._session, self._flushing_since, self._failure = session, None, None
        log.warning("recovered: the store is being written again")

    def _keep_compacting(self) -> None:
        while not self._closing.is_set():
            self._attempt("compaction", self._compact)
            self._compaction_wanted.wait(UPKEEP_SECONDS)
            self._compaction_wanted.clear()

    def _compact(self) -> None:
        while True:
            lake = self._session.lake
            with lake.rewriting:
                if self._failure or lake is not self._session.lake:
                    return
                short_of_space = self.free_bytes() < 2 * self.config.receiver.min_free_mib * MIB
                lake.delete_retired(grace=0) if short_of_space else lake.delete_retired()
                if short_of_space or not lake.compact_once():
                    return

    def _attempt(self, step: str, work: Callable[[], None]) -> None:
        try:
            work()
        except UnavailableError:
            pass  # Logged and counted where it happened.
        except Exception as error:
            metrics.STORE_FAILURES.labels(step).inc()
            log.error("%s failed, and will be tried again: %s", step, cause_of(error))


def _lock(layout: Layout) -> int:
    durable.make_directory(layout.root)
    descriptor = os.open(layout.writer_lock, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise StoreLockedError(
            f"another process is writing to {layout.root}: a store has one writer at a time"
        ) from None
    return descriptor


def is_locked(layout: Layout) -> bool:
    try:
        os.close(_lock(layout))
    except StoreLockedError:
        return True
    return False
