"""Verifies a store's journal. It streams, never writes, and is safe beside a live writer."""

import multiprocessing
import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass

from sealspan.errors import CheckFailedError
from sealspan.evidence.verdict import Verdict
from sealspan.journal.approvals import ApprovalChecker, concerns_approvals
from sealspan.journal.audit import Audit
from sealspan.journal.chain import DamageError, Stretch
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.files import JournalFiles, Segment
from sealspan.journal.note import UnknownSignerError, Verifier
from sealspan.layout import Layout

_PARALLEL_FROM_RECORDS = 100_000
_MAX_WORKERS = 8


@dataclass(frozen=True)
class Trust:
    """What the person verifying brings from outside the store."""

    key: Verifier | None = None
    key_source: str = "the caller"
    checkpoint: Checkpoint | None = None


def verify_store(layout: Layout, trust: Trust) -> tuple[Verdict, Audit | None]:
    """Return the verdict, and for further checks the finished audit, unless the journal failed."""
    files = JournalFiles(layout.journal)
    while True:
        verdict, before = Verdict(), _lifecycle_marks(files)
        try:
            return verdict, _check(files, trust, verdict)
        except (CheckFailedError, FileNotFoundError) as error:
            if _lifecycle_marks(files) != before:
                continue  # Pruning or erasure took effect half way through.
            if not isinstance(error, CheckFailedError):
                raise
            verdict.failure = error
            return verdict, None


def _check(files: JournalFiles, trust: Trust, verdict: Verdict) -> Audit:
    verdict.chain = "missing"
    audit = Audit(files, files.checkpoint())
    _check_chain(audit, trust, verdict)
    _check_signature(audit, trust, verdict)
    _check_completeness(audit, trust, verdict)
    _check_tail(audit, verdict)
    return audit


def _check_chain(audit: Audit, trust: Trust, verdict: Verdict) -> None:
    start = audit.files.start()
    approvals = ApprovalChecker(complete_from=start[1].first_seq if start else 0)
    verdict.chain, stop = "broken", None
    try:
        roots_at = [trust.checkpoint.size] if trust.checkpoint else []
        audit.check_chain(_check_segments, roots_at=roots_at, on_kept=approvals.feed)
    except DamageError as error:
        stop = error.seq
        raise
    finally:
        verdict.records_checked = max((audit.frontier.size if stop is None else stop) - audit.first_seq, 0)
        if verdict.records_checked:
            verdict.first_sequence = audit.first_seq
            verdict.last_sequence = audit.first_seq + verdict.records_checked - 1
    verdict.chain = "valid"
    verdict.details["origin"] = audit.checkpoint.origin
    if audit.first_seq:
        verdict.details["pruned"] = f"the records before {audit.first_seq}, under a signed statement"
    if audit.erased:
        verdict.details["erased"] = f"{len(audit.erased)} bodies, each under an erasure record"
    if approvals.decisions_verified or approvals.unchecked:
        verdict.details["approvals"] = (
            f"{approvals.decisions_verified} signed decisions valid, {approvals.sends_matched} sends matched"
            + (f", {len(approvals.unchecked)} cite erased or pruned records" if approvals.unchecked else "")
        )


def _check_signature(audit: Audit, trust: Trust, verdict: Verdict) -> None:
    key = trust.key or audit.history.keys[0][1]
    verdict.key = f"{key.name}+{key.key_id.hex()}, from " + (
        trust.key_source
        if trust.key
        else "the journal itself, so a wholly replaced store would pass: pin one with --key"
    )
    try:
        audit.history.check_trusted(key)
        audit.check_signature()
    except CheckFailedError as error:
        verdict.signature = "unknown key" if isinstance(error, UnknownSignerError) else "invalid"
        raise
    verdict.signature = "valid"


def _check_completeness(audit: Audit, trust: Trust, verdict: Verdict) -> None:
    if not trust.checkpoint:
        verdict.completeness = "not checked: without --checkpoint, removal of the newest records does not show"
        return
    verdict.completeness = "fails against the outside checkpoint"
    audit.check_against(trust.checkpoint)
    verdict.completeness = f"checked against an outside checkpoint, up to record {trust.checkpoint.size - 1}"


def _check_tail(audit: Audit, verdict: Verdict) -> None:
    try:
        size = audit.check_tail()
    except (DamageError, FileNotFoundError):
        if audit.files.checkpoint() != audit.checkpoint:
            return  # The writer has moved on, and recovery may have cut the tail while it was being read.
        verdict.chain = "broken"
        raise
    if size:
        verdict.details["unsigned_tail"] = (
            f"{size} bytes past the checkpoint, in flight or left by a crash: not evidence"
        )


def _check_segments(segments: Sequence[Segment], stop: int) -> Iterator[Stretch]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, len(segments), _MAX_WORKERS)
    if workers < 2 or stop - segments[0].first_seq < _PARALLEL_FROM_RECORDS:
        yield from (segment.check(stop, keep=concerns_approvals) for segment in segments)
        return
    # Not forked: the caller may have threads, gRPC's among them.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        running: deque[Future[Stretch]] = deque()
        for segment in segments:
            running.append(pool.submit(segment.check, stop, keep=concerns_approvals))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _lifecycle_marks(files: JournalFiles) -> list[int]:
    return [path.stat().st_mtime_ns if path.exists() else 0 for path in (files.start_path, files.erasure_mark_path)]
