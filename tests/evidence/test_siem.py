import csv
import io
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from sealspan.evidence.siem.feed import sole_user
from sealspan.journal.reader import JournalReader
from tests.evidence.make_vectors import pruned_store
from tests.support.otlp import action, build_store, open_store, request, send
from tests.support.receiver import SEALSPAN, cli, eventually


def exported(data, output_format, *options):
    result = cli("export", "--data", data, "--format", output_format, *options)
    assert result.exit_code == 0, result.output
    if output_format == "csv":
        return list(csv.DictReader(io.StringIO(result.stdout)))
    return list(map(json.loads, result.stdout.splitlines()))  # Splits at U+2028 too, as some readers do.


def test_each_format_has_every_records_number_hash_and_body(release):
    records = list(JournalReader(release / "journal").records())
    expected = [(record.seq, record.hash, record.body) for record in records]
    assert [(row["seq"], row["hash"], row.get("body")) for row in exported(release, "ndjson")] == expected
    rows = exported(release, "csv")
    assert [(int(row["seq"]), row["hash"], json.loads(row["body"] or "null")) for row in rows] == expected
    assert [row["erased"] for row in rows].count("true") == 1
    events = exported(release, "ocsf")
    assert [(e["metadata"]["sequence"], e["metadata"]["uid"], e.get("unmapped")) for e in events] == expected
    for event in events:
        assert (event["class_uid"], event["category_uid"], event["metadata"]["version"]) == (6003, 6, "1.8.0")
        assert event["type_uid"] == 600300 + event["activity_id"] and 1.7e12 < event["time"] < 1e13
        assert event["actor"]["app_name"] and event["api"]["operation"] and event["src_endpoint"]["svc_name"]


def test_ocsf_keeps_uncertainty(tmp_path):
    cases = [
        ({"outcome.http_status": 201}, 1, 1),
        ({"outcome.http_status": 503, "action.method": "delete"}, 2, 4),
        ({"outcome.state": "timeout", "action.method": "PUT"}, 0, 3),
        ({"outcome.state": "sent", "action.method": "GET"}, 0, 2),
        ({"outcome.state": "not_sent", "action.method": "BREW", "action.port": 70_000}, 2, 99),
        ({"outcome.exit_status": 1, "action.channel": "ssh", "action.host": "::1"}, 2, 99),
    ]
    data = build_store(tmp_path / "data", request(*(action("a", attributes) for attributes, *_ in cases)))
    events = exported(data, "ocsf", "--kind", "action")
    assert [(event["status_id"], event["activity_id"]) for event in events] == [case[1:] for case in cases]
    assert events[0]["dst_endpoint"] == {"hostname": "deploy.example", "port": 443}
    assert (events[4]["dst_endpoint"], events[5]["dst_endpoint"]["ip"]) == ({"hostname": "deploy.example"}, "::1")


def test_a_senders_text_is_no_formula(tmp_path):
    data = build_store(tmp_path / "data", request(action('=HYPERLINK("x")', {"action.method": "a\x1b[2J,\nb"})))
    [row] = exported(data, "csv", "--kind", "action")
    assert (row["action_id"], row["method"]) == ('\'=HYPERLINK("x")', "a\\x1b[2J,\nb")


def test_rows_can_be_selected(release):
    assert [row["action_id"] for row in exported(release, "csv", "--run", "billing")] == ["forged", "invoice"]
    rows = exported(release, "ndjson")
    assert exported(release, "ndjson", "--since", rows[6]["received_at"], "--until", rows[7]["received_at"]) == [
        rows[6]
    ]


def test_a_named_pipe_is_written_to_and_not_replaced(release, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as reader:
        rows = reader.submit(pipe.read_text)
        assert cli("export", "--data", release, "--format", "ndjson", "--kind", "origin", "-o", pipe).exit_code == 0
    assert (json.loads(rows.result())["seq"], pipe.is_fifo()) == (0, True)


class TestCursor:
    @pytest.fixture
    def data(self, tmp_path):
        return build_store(tmp_path / "data", request(action("first")))

    def run(self, data):
        return cli("export", "--data", data, "-o", data.parent / "rows.csv", "--cursor", data.parent / "cursor")

    def test_resumes_with_no_gap_repeat_or_second_header(self, data, tmp_path):
        for name in ("second", None, "third"):
            assert self.run(build_store(data, *([request(action(name))] if name else []))).exit_code == 0
        rows = csv.DictReader(io.StringIO((tmp_path / "rows.csv").read_text()))
        assert [int(row["seq"]) for row in rows] == list(range(JournalReader(data / "journal").size))

    def test_a_start_time_that_has_moved_past_the_cursor_leaves_no_gap(self, data, tmp_path):
        self.run(data)
        build_store(data, request(action("missed")))
        rows = cli(
            "export", "--data", data, "--format", "ndjson", "--cursor", tmp_path / "cursor", "--since", "2999-01-01"
        )
        assert "missed" in rows.stdout

    def test_a_restored_or_rewritten_journal_shows(self, data, tmp_path):
        older = shutil.copytree(data, tmp_path / "older")
        self.run(build_store(data, request(action("second"))))
        for store in (older, build_store(shutil.copytree(older, tmp_path / "fork"), request(action("other")))):
            assert (self.run(store).exit_code, "rewritten" in self.run(store).stderr) == (1, True)

    def test_records_pruned_before_their_export_are_named(self, tmp_path):
        data = pruned_store(tmp_path / "data")
        first = next(JournalReader(data / "journal").records())
        for seq, exit_code in ((100, 2), (255, 0)):
            (tmp_path / "cursor").write_text(json.dumps({"example.com/pruned": {"seq": seq, "hash": first.prev}}))
            result = self.run(data)
            assert (result.exit_code, "101 to 255 were pruned" in result.stderr) == (exit_code, bool(exit_code))

    def test_one_cursor_has_one_user(self, data, tmp_path):
        with sole_user(tmp_path / "cursor"):
            assert "another export" in self.run(data).stderr


def test_follows_a_live_store_until_it_is_stopped(tmp_path):
    data, rows = tmp_path / "data", tmp_path / "rows.ndjson"
    command = [*SEALSPAN, "export", "--data", data, "-o", rows, "--follow", "--kind", "action"]
    with open_store(data) as store, subprocess.Popen(command) as follower:
        try:
            for name in ("first", "second"):
                send(store, action(name))
                eventually(lambda name=name: rows.exists() and name in rows.read_text())
        finally:
            follower.terminate()
    assert (follower.returncode, len(rows.read_text().splitlines())) == (0, 2)
