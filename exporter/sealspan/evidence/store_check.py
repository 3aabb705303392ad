"""Verifies a store's journal. It streams, never writes, and is safe beside a live writer."""

import multiprocessing
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from sealspan.errors import CheckFailedError
from sealspan.evidence.outside import check_store_outside
from sealspan.evidence.trust import Trust
from sealspan.evidence.verdict import Verdict
from sealspan.journal.approvals import ApprovalChecker, concerns_approvals
from sealspan.journal.audit import Audit
from sealspan.journal.chain import DamageError, Stretch
from sealspan.journal.files import JournalFiles, Segment
from sealspan.layout import Layout
from sealspan.shards import shard_directory, shards_in

__all__ = ["Trust", "verify_each_store", "verify_store"]

_PARALLEL_FROM_RECORDS = 100_000
_MAX_WORKERS = 8


def verify_each_store(
    root: Path,
    trust: Trust,
    verify: Callable[[Layout, Trust], Verdict] = lambda layout, trust: verify_store(layout, trust)[0],
) -> Verdict:
    """Verify one store, or every shard of a fleet. There, each journal that `trust` names must have its shard."""
    if not (shards := shards_in(root)):
        return verify(Layout(root), trust)
    parts = []
    for shard in shards:
        own = tuple(each for each in trust.checkpoints if shard_directory(each.origin) == shard.root.name)
        parts.append(part := verify(shard, replace(trust, checkpoints=own)))
        if not part.failure and shard_directory(part.details["origin"]) != shard.root.name:
            part.failure = CheckFailedError(f"{shard.root.name} holds another shard's journal")
        part.details.setdefault("origin", f"that of {shard.root.name}")
    present = {shard.root.name for shard in shards}
    for origin in sorted({key.name for key in trust.keys} | {each.origin for each in trust.checkpoints}):
        if shard_directory(origin) not in present:
            failure = CheckFailedError(f"the fleet has no shard for {origin}")
            parts.append(Verdict(chain="missing", details={"origin": origin}, failure=failure))
    return Verdict.of_parts(parts)


def verify_store(layout: Layout, trust: Trust) -> tuple[Verdict, Audit | None]:
    """Return the verdict, and for further checks the finished audit, unless the journal failed."""
    files = JournalFiles(layout.journal)
    while True:
        verdict, before = Verdict(), files.lifecycle_marks()
        try:
            return verdict, _check(layout, files, trust, verdict)
        except (CheckFailedError, FileNotFoundError) as error:
            if files.lifecycle_marks() != before:
                continue  # Pruning or erasure took effect half way through.
            if not isinstance(error, CheckFailedError):
                raise
            verdict.failure = error
            return verdict, None


def _check(layout: Layout, files: JournalFiles, trust: Trust, verdict: Verdict) -> Audit:
    verdict.chain = "missing"
    audit = Audit(files, files.checkpoint())
    _check_chain(audit, trust, verdict)
    trust.check_signature(audit.history, audit.checkpoint, verdict)
    _check_completeness(audit, trust, verdict)
    check_store_outside(layout, audit.checkpoint, audit.history, trust.outside, verdict)
    _check_tail(audit, verdict)
    return audit


def _check_chain(audit: Audit, trust: Trust, verdict: Verdict) -> None:
    start = audit.files.start()
    approvals = ApprovalChecker(range(start[1].first_seq if start else 0, sys.maxsize))
    verdict.chain, stop = "broken", None
    try:
        roots_at = [outside.size for outside in trust.checkpoints]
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
    verdict.note_approvals(approvals)


def _check_completeness(audit: Audit, trust: Trust, verdict: Verdict) -> None:
    if not trust.checkpoints:
        verdict.completeness = "not checked: without --checkpoint, removal of the newest records does not show"
        return
    verdict.completeness = "fails against the outside checkpoint"
    for outside in trust.checkpoints:
        audit.check_against(outside)
    size = max(outside.size for outside in trust.checkpoints)
    verdict.completeness = f"checked against an outside checkpoint, up to record {size - 1}"
    if min(outside.size for outside in trust.checkpoints) < audit.first_seq:
        verdict.undecided = f"an outside checkpoint ends before record {audit.first_seq}, in the pruned part"
        if size < audit.first_seq:
            verdict.completeness = "not checked: give a newer checkpoint"


def _check_tail(audit: Audit, verdict: Verdict) -> None:
    try:
        size = audit.check_tail()
    except DamageError, FileNotFoundError:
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
