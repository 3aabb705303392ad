"""Carries out orders on an open store."""

from sealspan.config.store import RetentionConfig
from sealspan.errors import SealspanError
from sealspan.journal import forensic
from sealspan.journal.housekeeping import Erasure, draft_of
from sealspan.journal.writer import encode
from sealspan.lake.tables import record_tables
from sealspan.lake.writer import DamagedFileError, LakeWriter
from sealspan.receiver.lifecycle.erased_ids import ErasedIds
from sealspan.receiver.lifecycle.erasure import finish_erasures
from sealspan.receiver.lifecycle.handover import add_spans
from sealspan.receiver.lifecycle.orders import AddSpans, ApplyRetention, Erase, Order, Rebuild, RotateKey
from sealspan.receiver.lifecycle.retention import apply_retention
from sealspan.receiver.session import Session
from sealspan.receiver.store import Store


def carry_out(store: Store, order: Order) -> str:
    """Return what was done, in words for the operator."""
    if isinstance(order, AddSpans):
        return str(add_spans(store, order))
    with store.maintaining(type(order).__name__.lower()) as session:
        match order:
            case Erase():
                summary = _erase(session, order)
                store.generation += 1  # Whoever holds bodies in memory reads the journal again.
                return summary
            case ApplyRetention():
                return _prune(session, store.config.retention)
            case RotateKey():
                with session.exclusively():
                    session.note(records := session.journal.rotate_key())
                return f"record {records[0].seq} brings in the key {session.journal.history.key}"
            case Rebuild():
                given_up = [_give_up(session.lake, name) for name in order.give_up]
                journal, stop = session.reader(), session.lake.manifest.records
                session.lake.replace_all("records", record_tables(journal.records(0, stop)))
                return "\n".join([*given_up, f"copied {stop - journal.first_seq} records from the journal to the lake"])


def _prune(session: Session, retention: RetentionConfig) -> str:
    copies = forensic.delete_expired(session.layout.forensic, retention.forensic)
    summary = "nothing in the journal or the lake is past its retention period"
    if prune := apply_retention(session, retention):
        summary = f"the journal now begins at record {prune.first_seq}, and the lake at flush {prune.first_flush}"
    return f"deleted {copies} forensic copies; {summary}" if copies else summary


def _give_up(lake: LakeWriter, name: str) -> str:
    if not (named := [file for file in lake.manifest.files if f"/{name}".endswith(f"/{file.path}")]):
        raise SealspanError(f"the lake lists no file {name}")
    try:
        lake.read(file := named[0])
    except DamagedFileError:
        lake.replace([file], None)
        return f"gave up the {file.rows} rows of {file.path}"
    raise SealspanError(f"{file.path} can be read, so it stays")


def _erase(session: Session, order: Erase) -> str:
    from sealspan.receiver.lifecycle.selection import select  # Loads DuckDB, which ingest does without.

    with session.writing:  # No further copy may arrive between the selection and its record.
        session.flush()
        selection = select(session.layout, order.targets, ErasedIds(session.layout, lambda: session.digest_key))
        if not selection.records and all(span.flush is None for span in selection.spans):
            return "\n".join(selection.already_erased) or "nothing to erase: it is already gone"
        erasure = Erasure(order.by, order.reason, selection.records, selection.spans)
        [record] = session.append(encode(draft_of("erasure", erasure)))
    finish_erasures(session)
    rows = sum(span.flush is not None for span in selection.spans)
    summary = f"erased {len(selection.records)} record bodies and {rows} spans; record {record.seq} says who and why"
    return "\n".join([*selection.already_erased, summary])
