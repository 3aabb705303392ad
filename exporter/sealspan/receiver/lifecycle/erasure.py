"""Removes what erasure records name from every copy in the store.

The record comes first and each step can be repeated, so a crash leaves work that the next start finishes.
"""

import shutil
from collections.abc import Collection, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from sealspan import disk, durable
from sealspan.journal import forensic
from sealspan.journal.housekeeping import ErasedSpan, Erasure, body_of
from sealspan.journal.record import parse_line
from sealspan.lake.sealed_rows import sealed_rows
from sealspan.lake.tables import records_table
from sealspan.lake.writer import LakeWriter
from sealspan.receiver.lifecycle.erased_ids import ErasedIds
from sealspan.receiver.session import Session


def finish_erasures(session: Session) -> None:
    mark = session.journal.files.erasure_mark_path
    finished = int(text) if disk.exists(mark) and (text := mark.read_text()).isdigit() else 0
    records = [r for r in map(parse_line, session.journal.history.lines) if r.kind == "erasure" and r.seq > finished]
    if not records:
        return
    tell_readers_to_begin_again = partial(durable.write_atomically, mark, b"%d" % finished)
    tell_readers_to_begin_again()
    erasures = [body_of(record, Erasure) for record in records]
    journal = session.reader()
    seqs = {seq for erasure in erasures for seq in erasure.records if seq >= journal.first_seq}

    # The journal's bodies go last, since they say which ids and forensic copies belong to them.
    named = records_table([parse_line(line) for _, line in journal.lines_at(seqs)])
    for column in ("action_id", "trace_id"):
        ErasedIds(session.layout, lambda: session.digest_key).add(column, named[column].drop_null().to_pylist())
    forensic.delete_for_actions(session.layout.forensic, set(named["action_id"].drop_null().to_pylist()))
    _erase_spans(session.lake, [span for erasure in erasures for span in erasure.spans])
    _erase_records(session.lake, seqs)
    session.lake.delete(session.lake.unlisted())
    tell_readers_to_begin_again()  # One that began since may have pinned the files that now go.
    session.lake.delete_retired(grace=0, even_if_pinned=True)
    if disk.exists(session.journal.files.set_aside):  # A torn line may no longer show whose it was.
        shutil.rmtree(session.journal.files.set_aside)
        durable.sync_directory(session.journal.files.path)
    with session.exclusively():
        session.journal.erase_bodies(seqs)
    durable.write_atomically(mark, b"%d" % records[-1].seq)


def _erase_records(lake: LakeWriter, seqs: Collection[int]) -> None:
    for file in lake.manifest.of("records"):
        if within := [seq for seq in seqs if file.first <= seq <= file.last]:
            rows = lake.read(file)
            erased = pc.is_in(rows["seq"], pa.array(within))
            for name in ("trace_id", "action_id", "root_run_id", "body"):
                rows = _with_column(rows, name, pc.if_else(erased, None, rows[name]))
            lake.replace([file], rows)


def _erase_spans(lake: LakeWriter, spans: Sequence[ErasedSpan]) -> None:
    for file in lake.manifest.of("spans"):
        if not (within := [s for s in spans if s.flush is not None and file.first <= s.flush <= file.last]):
            continue
        rows = lake.read(file)
        rows = rows.filter(pc.invert(_among(rows, "span_id", {span.trace_id + span.span_id for span in within})))
        neighbours = _among(rows, "flush", {f"{span.trace_id}{span.flush}" for span in within})
        parts = [rows.filter(pc.invert(neighbours)), _without_seeds(rows.filter(neighbours))]
        lake.replace([file], pa.concat_tables(parts))


def _among(rows: pa.Table, column: str, keys: set[str]) -> pa.ChunkedArray:
    joined = pc.binary_join_element_wise(rows["trace_id"], rows[column].cast(pa.string()), "")
    return pc.is_in(joined, pa.array(keys, pa.string()))


def _without_seeds(rows: pa.Table) -> pa.Table:
    """With the trace's seed, a reader could confirm a guess at the erased span. Its neighbours keep their salts."""
    rows = _with_column(rows, "salt", pa.array([row.salt for row in sealed_rows(rows)], pa.binary()))
    return _with_column(rows, "seed", pa.nulls(rows.num_rows, pa.binary()))


def _with_column(rows: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return rows.set_column(rows.schema.get_field_index(name), name, values)
