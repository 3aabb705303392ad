"""Keeps the ledger in step with the journal, through restarts and recoveries."""

import threading
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from sealspan import times
from sealspan.config.approvals import ApprovalsConfig
from sealspan.errors import SealspanError, UnavailableError
from sealspan.journal.approvals import Policy
from sealspan.journal.housekeeping import body_of, draft_of
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import Draft, Record, parse_line
from sealspan.receiver.executor.ledger import CLOCK_SKEW_SECONDS, RECENT_ACTIONS, KnownRequest, Ledger
from sealspan.receiver.store import Store

RECENT_RECORDS = 3 * RECENT_ACTIONS
_ACTION_LOCKS = 1024
_APPROVAL_MARK = b'"approval'  # In the kind of each approval record, and in the body of each action that needs one.
_EXECUTOR_MARK = b'"evidence":"executor"'


class Books:
    def __init__(self, store: Store, config: ApprovalsConfig, policy: Policy) -> None:
        self._store, self._config, self.policy = store, config, policy
        self._lock = threading.Lock()
        # Different actions commit side by side, and so share syncs.
        self._action_locks = [threading.Lock() for _ in range(_ACTION_LOCKS)]
        self._ledger = self._load()

    @contextmanager
    def holding(self, action_id: str) -> Iterator[Ledger]:
        """Nothing else is decided about this action until the block ends."""
        with self._action_locks[hash(action_id) % _ACTION_LOCKS]:
            self._store.check_ready()  # Until it has recovered, a failed commit may or may not be in the journal.
            with self._lock:
                ledger = self._current()
            yield ledger

    def requests(self) -> list[KnownRequest]:
        with self._lock:
            ledger = self._current()
            ledger.forget_old_requests(times.now() / 10**9)
            return list(ledger.requests.values())

    def commit(self, basis: Ledger, drafts: Sequence[Draft]) -> list[Record]:
        """Write nothing if the store has recovered since `basis` was read: it may have missed a commit."""
        records = self._store.append_records(drafts, generation=basis.generation)
        with self._lock:
            for record in records:
                if record.seq >= self._ledger.read_up_to:
                    self._ledger.read(record)
        return records

    def record_at(self, seq: int) -> Record | None:
        try:
            return next(self._store.reader().records(seq, seq + 1), None)
        except OSError as error:
            raise UnavailableError(f"the journal cannot be read: {error.strerror}") from None

    def _current(self) -> Ledger:
        if self._ledger.generation != self._store.generation:
            try:
                self._ledger = self._load()
            except (OSError, SealspanError) as error:
                raise UnavailableError(f"the journal cannot be read: {error}") from None
        return self._ledger

    def _load(self) -> Ledger:
        generation = self._store.generation
        journal = JournalReader(self._store.layout.journal)
        ledger = Ledger(generation, journal.size)
        policies = [record for record in map(parse_line, journal.history.lines) if record.kind == "policy"]
        recent = max(journal.size - RECENT_RECORDS, journal.first_seq)
        older = journal.lines(self._first_needed(journal, recent), recent) if policies else ()
        # Most lines are of no concern here, and are passed over without being parsed.
        for line in chain(
            (line for line in older if _APPROVAL_MARK in line),
            (line for line in journal.lines(recent) if _APPROVAL_MARK in line or _EXECUTOR_MARK in line),
        ):
            ledger.read(parse_line(line))
        ledger.forget_old_requests(times.now() / 10**9)
        if self.policy != (body_of(policies[-1], Policy) if policies else Policy()):
            self._store.append_records([draft_of("policy", self.policy)], generation=generation)
        return ledger

    def _first_needed(self, journal: JournalReader, recent: int) -> int:
        """Go back as far as a request can live, so that the time to start does not grow with the journal."""
        life = (self._config.request_minutes + self._config.approval_minutes) * 60 + CLOCK_SKEW_SECONDS
        oldest = times.format_time(times.now() - life * 10**9)
        older = range(journal.first_seq, recent)
        return older.start + bisect_left(older, oldest, key=lambda seq: next(journal.records(seq, seq + 1)).received_at)
