"""Verifies a bundle, with no store and no network."""

from functools import partial
from pathlib import Path
from typing import Protocol

import msgspec

from sealspan.errors import CheckFailedError, SealspanError
from sealspan.evidence.bundle.archive import AlteredBundleError, Archive, NotABundleError, open_archive
from sealspan.evidence.bundle.check_records import RecordCheck
from sealspan.evidence.bundle.check_spans import check_spans
from sealspan.evidence.bundle.format import (
    ATTESTATIONS,
    CHECKPOINT,
    CONTENTS,
    OPTIONAL_MEMBERS,
    REQUIRED_MEMBERS,
    Contents,
    Folder,
    JournalEntry,
    Range,
    SpanLine,
    read_contents,
)
from sealspan.evidence.outside import Attestation, check_outside
from sealspan.evidence.trust import Trust
from sealspan.evidence.verdict import Verdict
from sealspan.journal.audit import RewrittenError
from sealspan.journal.chain import DamageError
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.record import Record


class Keeper(Protocol):
    """Is handed a bundle's rows as they are checked. They count as verified only if the verdict has no failure."""

    def add_record(self, origin: str, record: Record) -> None: ...

    def add_span(self, line: SpanLine) -> None: ...

    def add_journal(self, records: RecordCheck) -> None: ...


def verify_bundle(path: Path, trust: Trust, keeper: Keeper | None = None) -> Verdict:
    """Raises `NotABundleError` for a file that is not looked into. Any other fault is the verdict's failure."""
    if not trust.keys:
        raise SealspanError("a bundle cannot vouch for itself: give the key from `sealspan keys public` with --key")
    try:
        with open_archive(path) as archive:
            contents = read_contents(archive)
            folders = {Folder(number): entry for number, entry in enumerate(contents.journals, 1)}
            _check_members(archive, list(folders))
            parts = [_verify_journal(archive, folder, entry, trust, keeper) for folder, entry in folders.items()]
    except NotABundleError as error:
        raise type(error)(f"{path} is refused: {error}") from None
    except CheckFailedError as error:
        return Verdict(failure=error)
    verdict = Verdict.of_parts(parts)
    if not verdict.failure:
        _note_claims(contents, trust, verdict)
    return verdict


def _check_members(archive: Archive, folders: list[Folder]) -> None:
    required = [folder / member for folder in folders for member in REQUIRED_MEMBERS]
    optional = [folder / member for folder in folders for member in OPTIONAL_MEMBERS if folder / member in archive]
    archive.check_members([CONTENTS, *required, *optional])


def _verify_journal(
    archive: Archive, folder: Folder, entry: JournalEntry, trust: Trust, keeper: Keeper | None
) -> Verdict:
    verdict = Verdict(details={"origin": entry.origin})
    try:
        checkpoint = _read_checkpoint(archive, folder, entry)
        outside = [each for each in trust.checkpoints if each.origin == entry.origin]
        records = RecordCheck(archive, folder, entry, checkpoint)

        verdict.chain = "broken"
        try:
            records.prove(roots_at=[each.size for each in outside])
        finally:
            _note_counts(records, verdict)
        verdict.chain = "valid"
        trust.check_signature(records.keys, checkpoint, verdict)
        records.interpret(partial(keeper.add_record, entry.origin) if keeper else None)
        verdict.completeness = _completeness(entry.range, records)
        _note_meaning(records, verdict)

        verdict.details["spans"] = "not valid"
        counts = check_spans(records, keeper.add_span if keeper else None)
        verdict.details["spans"] = str(counts)

        attestations = _read_attestations(archive, folder)
        signed = check_outside(attestations, checkpoint, records.keys, trust.outside, verdict)
        _note_unsigned_actions(signed, records.actions, verdict)
        _check_outside_checkpoints(outside, attestations, records, verdict)
        if keeper:
            keeper.add_journal(records)
    except CheckFailedError as error:
        verdict.failure = error
    return verdict


def _read_checkpoint(archive: Archive, folder: Folder, entry: JournalEntry) -> Checkpoint:
    try:
        checkpoint = Checkpoint.parse(archive.read(folder / CHECKPOINT).decode())
    except UnicodeDecodeError:
        raise AlteredBundleError(f"{folder / CHECKPOINT} is not text") from None
    if checkpoint.origin != entry.origin or len(checkpoint.note.signatures) != 1:
        raise AlteredBundleError(f"{folder / CHECKPOINT} is of another journal, or has signatures added")
    if entry.range and entry.range.stop > checkpoint.size:
        raise DamageError(checkpoint.size, "it is in the stated range, but the checkpoint ends before it")
    return checkpoint


def _read_attestations(archive: Archive, folder: Folder) -> list[Attestation]:
    if folder / ATTESTATIONS not in archive:
        return []
    try:
        return msgspec.json.decode(archive.read(folder / ATTESTATIONS), type=list[Attestation])
    except ValueError, RecursionError:
        raise AlteredBundleError(f"{folder / ATTESTATIONS} is not a list of attestations") from None


def _note_unsigned_actions(signed: dict[str, int], actions: range, verdict: Verdict) -> None:
    for outsiders, size in signed.items():
        if actions and size <= actions.start:
            verdict.undecided = (
                f"the {outsiders} cover none of this bundle's actions, which begin at record {actions.start}: "
                "ask for a bundle made once they have caught up"
            )
        elif size < actions.stop:
            verdict.details[outsiders] += f"; this bundle's actions go on to record {actions[-1]}"


def _check_outside_checkpoints(
    outside: list[Checkpoint], attestations: list[Attestation], records: RecordCheck, verdict: Verdict
) -> None:
    """A bundle holds too little of the tree to give its root at every size, so a comparison may be impossible."""
    head, name = records.checkpoint, "outside_checkpoint"
    tied = [head, *(Checkpoint.parse(attestation.checkpoint) for attestation in attestations)]
    roots = {each.size: each.root for each in tied} | records.roots
    verdict.details[name] = "not checked: without --checkpoint, a history rewritten by the key's holder does not show"
    for each in sorted(outside, key=lambda each: each.size):
        if each.size not in roots:
            verdict.details[name] = "not checked: it cannot be compared with this bundle"
            verdict.undecided = (
                f"the outside checkpoint covers {each.size} records and the bundle's {head.size}, and the bundle "
                "holds no proof between the two: ask for one made with `sealspan export --checkpoint FILE`"
            )
            return
        verdict.details[name] = "does not match"
        if each.size <= head.size:
            records.keys.check_signature(each)
        if roots[each.size] != each.root:
            raise RewrittenError(
                f"the first {each.size} records are not those in the outside checkpoint: history was rewritten"
            )
        verdict.details[name] = f"the same history, up to record {min(each.size, head.size) - 1}"


def _note_counts(records: RecordCheck, verdict: Verdict) -> None:
    whole, stop = records.entry.range, records.last_seq + 1
    if whole:
        first, stop = whole.first, min(stop, whole.stop)
        verdict.records_checked = max(stop - first, 0)
        verdict.details["supporting_records"] = str(max(records.count - verdict.records_checked, 0))
    else:
        first, verdict.records_checked = records.first_seq, records.count
    if verdict.records_checked:
        verdict.first_sequence, verdict.last_sequence = first, stop - 1


def _completeness(whole: Range | None, records: RecordCheck) -> str:
    if not whole:
        return "not proven: this is a selection, so omissions cannot be detected"
    if whole.first == records.retained_from:
        since = "the oldest that was not pruned" if whole.first else "the journal's start"
    else:
        since = str(whole.since)
    until = "the bundle's checkpoint" if whole.stop == records.checkpoint.size else whole.until
    return f"proven: the range holds every record from {since} up to {until}"


def _note_meaning(records: RecordCheck, verdict: Verdict) -> None:
    if records.retained_from:
        verdict.details["pruned"] = f"the records before {records.retained_from}, under a signed statement"
    if records.erased:
        verdict.details["erased"] = f"{len(records.erased)} bodies, each under an erasure record"
    verdict.note_approvals(records.approvals)
    whole = records.entry.range
    if not whole or (whole.first, whole.stop) != (records.retained_from, records.checkpoint.size):
        verdict.details["not_excluded"] = (
            "that a revocation, another send, a change of approvers or a key rotation was left out"
            + (", outside the range" if whole else "")
        )


def _note_claims(contents: Contents, trust: Trust, verdict: Verdict) -> None:
    origins = {entry.origin for entry in contents.journals}
    if absent := sorted({key.name for key in trust.keys} - origins):
        verdict.details["journals_absent"] = ", ".join(absent)
    if foreign := next((each for each in trust.checkpoints if each.origin not in origins), None):
        verdict.undecided = f"the outside checkpoint is of {foreign.origin!r}, a journal that is not in this bundle"
    verdict.details["exporter_says"] = "; ".join([f"it holds {contents.selection}", *contents.notes])
