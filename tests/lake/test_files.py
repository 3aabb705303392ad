import gc
import json
import random
import shutil
import stat
import subprocess
import sysconfig

import pyarrow.parquet

import sealspan.lake
from sealspan.lake.compaction import SMALL_BYTES, TARGET_BYTES, next_merge
from sealspan.lake.manifest import LakeFile, read_manifest
from sealspan_processors.columns import SPAN_FIELDS
from sealspan_processors.span import Span
from tests.support.otlp import action, build_store, request, span
from tests.support.receiver import cli


def flushes(count):
    rng = random.Random(1)
    return [request(*(action("act_1", trace=rng.getrandbits(100)) for _ in range(5))) for _ in range(count)]


def test_the_columns_are_the_sealed_fields_in_order():
    assert SPAN_FIELDS.names == list(Span.__struct_fields__)


def test_compaction_leaves_few_sorted_files_with_every_row_once(tmp_path):
    data = build_store(tmp_path, *flushes(17))
    files = read_manifest(data / "lake").of("spans")
    assert len(files) <= 8
    assert {str(path.relative_to(data / "lake")) for path in data.glob("lake/spans/*/*")} == {f.path for f in files}
    traces = [pyarrow.parquet.read_table(data / "lake" / file.path)["trace_id"].to_pylist() for file in files]
    assert all(ids == sorted(ids) for ids in traces)
    assert sum(map(len, traces)) == len(set().union(*traces)) == 85
    assert cli("verify", data, "--lake").exit_code == 0


def test_merges_are_bounded_and_rewrite_each_row_few_times():
    rng, files, written, added = random.Random(1), [], 0, 0
    for n in range(3000):
        size = int(rng.choice([1e3, 1e5, 3e7]) * rng.random()) + 1
        files.append(LakeFile("spans", f"spans/date={n // 1000}/{n}", 1, size, 0, n, n, 0, 0))
        added += size
        while merged := next_merge(files):
            place, size = files.index(merged[0]), sum(file.memory_bytes for file in merged)
            assert files[place : place + len(merged)] == merged
            assert size <= TARGET_BYTES
            level = max(file.level for file in merged) + 1
            files[place : place + len(merged)] = [LakeFile("spans", merged[0].path + "m", 1, size, level, 0, 0, 0, 0)]
            written += size
    assert written < 3 * added
    assert len(files) < 2 * added / SMALL_BYTES


def test_a_notebooks_connection_outlives_compaction(tmp_path):
    data = build_store(tmp_path, *flushes(3))
    connection = sealspan.lake.connect(str(data))
    build_store(data, *(request(span()) for _ in range(9)))
    assert read_manifest(data / "lake").retired
    assert connection.cursor().execute("select count(name) from spans").fetchall() == [(15,)]
    del connection
    gc.collect()
    assert not read_manifest(build_store(data) / "lake").retired


def test_the_stock_duckdb_cli_has_the_views_beside_a_live_receiver(receiver):
    def stock(sql):
        duckdb = shutil.which("duckdb", path=sysconfig.get_path("scripts"))
        command = [duckdb, "-cmd", "SET autoinstall_known_extensions = false", "-init", "views.sql", "-json", "-c", sql]
        return json.loads(subprocess.run(command, cwd=receiver.data / "lake", capture_output=True, check=True).stdout)

    counts = "select (select count(*) from spans) spans, (select count(*) from actions) actions"
    assert stock(counts) == [{"spans": 0, "actions": 0}]
    receiver.export(request(span(), action("act_1")))
    receiver.settle()
    assert stock(counts) == [{"spans": 2, "actions": 1}]
    assert stock("select getvariable('spans_rows')::INT AS n") == [{"n": 2}]


def test_the_planner_knows_how_large_a_table_is(tmp_path):
    connection = sealspan.lake.connect(build_store(tmp_path / "data", *flushes(3)))
    [(_, plan)] = connection.execute("EXPLAIN FROM span_rows").fetchall()
    assert "~15 rows" in plan


def test_a_lake_opened_to_a_group_stays_open_and_nothing_else_opens(tmp_path):
    data = build_store(tmp_path / "data")
    subprocess.run(["chmod", "-R", "g+rX", data / "lake"], check=True)
    build_store(data, *flushes(9))
    for path in data.rglob("*"):
        expected = (0o050 if path.is_dir() else 0o040) if path.is_relative_to(data / "lake") else 0
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == expected, path
