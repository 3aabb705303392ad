import shutil
import threading

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from sealspan.lake.manifest import read_manifest, write_manifest
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import Erase, Targets
from tests.support.otlp import action, build_store, open_store, request, send, span, span_hex, trace_hex
from tests.support.receiver import cli


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    batches = [
        request(
            *(span("agent", trace=trace, id=trace * 10) for trace in (n, n + 1)),
            *(action(f"act-{trace}", trace=trace, id=trace * 10 + 1, parent=trace * 10) for trace in (n, n + 1)),
        )
        for n in (1, 3, 5)
    ]
    return build_store(tmp_path_factory.mktemp("lake") / "data", *batches)


@pytest.fixture
def data(original, tmp_path):
    return shutil.copytree(original, tmp_path / "data")


def rewrite(data, table, change, place=0):
    path = data / "lake" / read_manifest(data / "lake").of(table)[place].path
    pq.write_table(change(pq.read_table(path, partitioning=None)), path)


def with_cell(rows, column, value, where):
    cells = [value if place == where else cell for place, cell in enumerate(rows[column].to_pylist())]
    return rows.set_column(rows.schema.get_field_index(column), column, pa.array(cells, rows[column].type))


def erase(data, action_id):
    with open_store(data) as store:
        carry_out(store, Erase(Targets(actions=(action_id,)), "privacy-officer", "request"))


def differences(data):
    result = cli("verify", data, "--lake")
    found = [line.partition(": ")[2] for line in result.stdout.splitlines() if line.startswith("lake_difference")]
    assert result.exit_code == (1 if found else 0), result.output
    return found


def test_an_untouched_lake_matches(data):
    assert "lake: matches: 10 records and 12 spans" in cli("verify", data, "--lake").stdout


IN_TRACE = f"of trace {trace_hex(1)}, in flush 1"


@pytest.mark.parametrize(
    ("table", "change", "expected"),
    [
        ("spans", lambda rows: with_cell(rows, "name", "x", 0), f"changed: span {span_hex(10)} {IN_TRACE}"),
        ("spans", lambda rows: with_cell(rows, "digest", 7, 0), f"changed: span {span_hex(10)} {IN_TRACE}"),
        ("spans", lambda rows: with_cell(rows, "seed", None, 0), f"changed: one or more spans {IN_TRACE}"),
        ("spans", lambda rows: rows[1:], f"removed: 1 of the spans {IN_TRACE}"),
        ("spans", lambda rows: rows[2:], f"removed: 2 of the spans {IN_TRACE}"),
        ("spans", lambda rows: rows[:0], "removed: all 4 spans of flush 1"),
        ("spans", lambda rows: pa.concat_tables([rows, rows[:1]]), f"added: span {span_hex(10)} {IN_TRACE}"),
        (
            "spans",
            lambda rows: pa.concat_tables([rows, with_cell(rows[:1], "span_id", span_hex(99), 0)]),
            f"added: span {span_hex(99)} {IN_TRACE}",
        ),
        ("leaves", lambda rows: rows[1:], "changed: the leaves of flush 1; its spans are sound"),
        ("records", lambda rows: with_cell(rows, "action_id", "x", 0), "changed: record 1 (action_id)"),
        ("records", lambda rows: rows.filter(pc.field("seq") != 2), "removed: record 2"),
        ("records", lambda rows: pa.concat_tables([rows, rows[:1]]), "added: record 1, a second time"),
    ],
)
def test_names_the_row(data, table, change, expected):
    rewrite(data, table, change, place=int(table == "records"))
    assert differences(data) == [expected]
    assert cli("verify", data).exit_code == 0


@pytest.mark.parametrize("table", ["spans", "records"])
def test_a_change_to_any_column_shows(original, tmp_path, table):
    rows = pq.read_table(original / "lake" / read_manifest(original / "lake").of(table)[1].path, partitioning=None)
    for column in rows.schema:
        value = {"string": "x", "binary": b"x" * 16, "bool": True}.get(str(column.type), 77)
        data = shutil.copytree(original, tmp_path / column.name)
        rewrite(data, table, lambda rows: with_cell(rows, column.name, value, 0), place=1)  # noqa: B023
        assert differences(data), column.name


@pytest.mark.parametrize("flush", [None, 0, 2, 99])
def test_a_row_under_another_flush_is_added(data, flush):
    rewrite(data, "spans", lambda rows: pa.concat_tables([rows, with_cell(rows[:1], "flush", flush, 0)]))
    [found] = differences(data)
    assert found.startswith("added") and span_hex(10) in found


def test_rows_put_in_the_placeholder_file_are_added(data):
    shutil.copy(data / "lake" / read_manifest(data / "lake").of("spans")[0].path, data / "lake/spans/empty.parquet")
    assert len(differences(data)) == 4


def test_a_manifest_wound_back_does_not_pass_for_lag(data):
    manifest = read_manifest(data / "lake")
    files = tuple(file for file in manifest.files if file.table == "records" or file.first < 3)
    write_manifest(data / "lake", msgspec.structs.replace(manifest, files=files, flush=2))
    assert differences(data) == ["removed: all 4 spans of flush 3"]


def test_a_missing_file_or_manifest_fails(data):
    path = read_manifest(data / "lake").of("records")[1].path
    (data / "lake" / path).unlink()
    assert differences(data) == [f"unreadable: the file {path}"]
    assert cli("rebuild", "--data", data).exit_code == 0
    assert differences(data) == []
    (data / "lake/manifest.json").unlink()
    assert cli("verify", data, "--lake").exit_code == 1


def test_erasure_matches_and_bringing_the_row_back_does_not(original, data):
    erase(data, "act-1")
    assert differences(data) == []
    before = original / "lake" / read_manifest(original / "lake").of("spans")[0].path
    rewrite(data, "spans", lambda _: pq.read_table(before, partitioning=None))
    assert differences(data) == [f"added: span {span_hex(11)} of trace {trace_hex(1)}, which was erased"]


def test_raises_no_alarm_beside_a_writer(data):
    with open_store(data) as store:

        def write():
            for trace in range(100, 130):
                send(store, action(f"act-{trace}", trace=trace), span(trace=trace))
                store.flush()
                if trace % 10 == 0:
                    carry_out(store, Erase(Targets(actions=(f"act-{trace}",)), "privacy-officer", "request"))

        (writer := threading.Thread(target=write)).start()
        try:
            while writer.is_alive():
                assert differences(data) == []
        finally:
            writer.join()


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        (0, ["removed: the 3 spans of flush 1 that were not erased"]),
        (
            1,
            [
                "changed: both the spans and the leaves of flush 1, so not every row can be named",
                "removed: 2 of the spans of flush 1",
            ],
        ),
    ],
)
def test_an_erasure_does_not_hide_the_loss_of_its_neighbours(data, kept, expected):
    erase(data, "act-1")
    rewrite(data, "spans", lambda rows: rows[:kept])
    rewrite(data, "leaves", lambda rows: rows[:0])
    assert differences(data) == expected


def test_rows_that_an_unfinished_erasure_excuses_are_not_said_to_match(original, data):
    erase(data, "act-1")
    before = original / "lake" / read_manifest(original / "lake").of("spans")[0].path
    rewrite(data, "spans", lambda _: pq.read_table(before, partitioning=None))
    rewrite(data, "records", lambda rows: with_cell(rows, "action_id", "x", 0), place=1)
    (data / "journal/erasure").unlink()
    verdict = cli("verify", data, "--lake").stdout
    assert "lake: matches: 10 records and 11 spans\nlake_unchecked: 2 rows that are being erased\n" in verdict


def test_sealed_spans_that_a_log_excuses_are_reported_as_unchecked(data):
    manifest = read_manifest(data / "lake")
    files = tuple(file for file in manifest.files if file.table == "records" or file.first < 3)
    write_manifest(data / "lake", msgspec.structs.replace(manifest, files=files, flush=2))
    (data / "wal/000000000003.wal").touch()
    assert "lake_unchecked: 4 sealed spans that have not reached the lake" in cli("verify", data, "--lake").stdout
