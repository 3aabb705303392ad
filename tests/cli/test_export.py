import json
import shutil

import pyarrow.parquet as pq
import pytest

from sealspan.journal.reader import JournalReader
from sealspan.journal.record import Draft
from sealspan.lake import lag
from sealspan.lake.manifest import read_manifest
from sealspan.shards import shard_directory
from tests.evidence.make_vectors import pruned_store
from tests.evidence.support import (
    OTHERS_TEXT,
    action_ids,
    export,
    key_file,
    members_of,
    release_store,
    rows_of,
    span_ids,
    verify,
)
from tests.support.otlp import action, build_store, open_store, request, send, span, trace_hex
from tests.support.publishing import Writer
from tests.support.receiver import cli


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return release_store(tmp_path_factory.mktemp("release"))


@pytest.fixture
def bundle(tmp_path):
    return tmp_path / "bundle.zip"


def holds(bundle, text):
    return any(text.encode() in content for content in members_of(bundle).values())


def link(trace, id):
    return [{"trace_id": trace.to_bytes(16), "span_id": id.to_bytes(8)}]


@pytest.mark.parametrize(
    ("choice", "spans", "declared"),
    [
        (["--run", "release"], [1, 2, 3, 7], {"notify"}),
        (["--run", "billing"], [20, 21, 30, 30, 30, 31], {"forged", "invoice"}),
        (["--trace", trace_hex(1)], [1, 2, 3, 7, 20, 21], {"notify", "forged"}),
        (["--action", "notify"], [1, 2, 3], {"notify"}),
        (["--action", "forg", "--action", "invoice"], [20, 21, 30, 31], {"forged", "invoice"}),
        (["--where", "host like 'belongs%' -- a comment", "--since", "1h"], [20, 21, 30, 31], {"forged", "invoice"}),
        (["--run", "release", "--no-spans"], [], {"notify"}),
    ],
)
def test_a_selection_holds_what_was_asked_for_and_no_other_run(release, bundle, choice, spans, declared):
    export(release, bundle, *choice, report=True)
    assert span_ids(bundle) == spans
    assert {name for name in action_ids(bundle) if not name.startswith("act_")} == declared
    for text, is_wanted in ((OTHERS_TEXT, "forged" in declared), ("notify", "notify" in declared)):
        assert holds(bundle, text) == (text in bundle.with_suffix(".html").read_text()) == is_wanted
    assert verify(bundle, "--key", key_file(release))["exit"] == 0


def test_it_needs_no_key_and_gives_away_no_seed(release, bundle, tmp_path):
    data = shutil.copytree(release, tmp_path / "data", ignore=shutil.ignore_patterns("keys"))
    export(data, bundle, "--all")
    files = (data / "lake" / file.path for file in read_manifest(data / "lake").of("spans"))
    seeds = {seed for path in files for seed in pq.read_table(path)["seed"].to_pylist() if seed}
    assert seeds and not any(holds(bundle, seed.hex()) for seed in seeds)
    assert bundle.stat().st_mode & 0o077 == 0


def test_an_erasure_goes_only_where_it_explains_something(release, bundle):
    assert holds(export(release, bundle, "--run", "release"), "a password in its path")
    assert not holds(export(release, bundle, "--action", "invoice"), "a password in its path")


def test_a_wholly_erased_trace_gives_the_proof_of_that(tmp_path, bundle):
    data = build_store(tmp_path / "data", request(action("gone", trace=9)))
    cli("erase", "--data", data, "--trace", trace_hex(9), "--by", "privacy-officer", "--reason", "on request")
    export(data, bundle, "--trace", trace_hex(9), report=True)
    assert "privacy-officer" in bundle.with_suffix(".html").read_text()


def test_naming_anothers_action_id_brings_none_of_its_records(release, bundle, tmp_path):
    executed = min(action_ids(export(release, bundle, "--run", "release")))
    claims = [action(name, {"root_run_id": "curious"}, trace=8) for name in (executed, "shared")]
    decided = {"root_run_id": "other", "approval.action_id": "shared", "approval.decision": "approved"}
    others = action("shared", {"root_run_id": "other"}, trace=9), span(attributes=decided, trace=9)
    data = build_store(shutil.copytree(release, tmp_path / "data"), request(*claims, *others))
    records = rows_of(export(data, bundle, "--run", "curious"), "records.jsonl")
    assert [row["body"]["trace_id"] for row in records if "trace_id" in row["body"]] == [trace_hex(8)] * 2


def test_a_path_crosses_a_job_and_brings_a_reported_approval(tmp_path, bundle, monkeypatch):
    decided = {"approval.action_id": "deploy", "approval.decision": "approved"}
    data = build_store(
        tmp_path / "data",
        request(span("agent", id=1), span("enqueue", id=2, parent=1), span("aside", id=3, parent=1)),
        request(span("job", trace=2, id=4, kind=5, links=link(1, 2)), service="worker"),
        request(action("deploy", {"root_run_id": "named-late"}, trace=2, id=5, parent=4), service="worker"),
        request(span("click", decided, trace=3, id=6), service="approvals"),
    )
    for choice in (["--action", "deploy"], ["--run", "named-late"], ["--trace", trace_hex(2)]):
        assert span_ids(export(data, bundle, *choice)) == [1, 2, 4, 5]
        assert holds(bundle, '"decision":"approved"')
    monkeypatch.setattr("sealspan.evidence.bundle.sealed_spans._SPANS_AT_ONCE", 1)
    assert span_ids(export(data, bundle, "--all")) == [1, 2, 3, 4, 5]


def test_a_claimed_parent_in_an_unnamed_run_stays_out(tmp_path, bundle):
    victim = request(span(OTHERS_TEXT, id=1), action("victims", id=2, parent=1))
    forger = request(action("forgers", {"root_run_id": "forger"}, id=3, parent=1), service="elsewhere")
    assert span_ids(export(build_store(tmp_path / "data", victim, forger), bundle, "--run", "forger")) == [3]


def test_spans_in_a_cycle_are_exported(tmp_path, bundle):
    data = build_store(
        tmp_path / "data", request(span(id=1, parent=2), span(id=2, parent=1), action("a", id=3, parent=2))
    )
    assert span_ids(export(data, bundle, "--action", "a", report=True)) == [1, 2, 3]


def test_every_range_is_complete(release, bundle):
    arrivals, key = [record.received_at for record in JournalReader(release / "journal").records()], key_file(release)
    for since, until in [(arrivals[0], arrivals[2]), (arrivals[2], arrivals[7]), (arrivals[11], arrivals[-1])]:
        verdict = verify(export(release, bundle, "--since", since, "--until", until), "--key", key)
        within = [seq for seq, arrival in enumerate(arrivals) if since <= arrival < until]
        assert (verdict["first_sequence"], verdict["last_sequence"]) == (within[0], within[-1])
        assert verdict["completeness"].startswith("proven") and "unchecked" not in verdict.get("approvals", "")
    for empty in (["--until", "2001-01-01"], ["--since", "2999-01-01"]):
        verdict = verify(export(release, bundle, *empty, report=True), "--key", key)
        assert (verdict["exit"], verdict["records_checked"]) == (0, 0)
    assert not holds(export(release, bundle, "--since", arrivals[0], "--until", arrivals[2]), "notify")


def test_an_action_that_a_range_cuts_is_shown_whole(release, bundle, tmp_path):
    data = shutil.copytree(release, tmp_path / "data")
    records = list(JournalReader(data / "journal").records())
    request, approval = (next(r for r in records if r.kind == kind) for kind in ("approval_request", "approval"))
    options = "--since", request.received_at, "--until", approval.received_at
    verdict = verify(export(data, bundle, *options, report=True), "--key", key_file(data))
    assert (verdict["last_sequence"], verdict["approvals"]) == (
        request.seq,
        "1 signed decisions valid, 1 sends matched",
    )
    assert "completed, HTTP 200" in bundle.with_suffix(".html").read_text()

    cli("erase", "--data", data, "--record", approval.seq, "--by", "privacy-officer", "--reason", "on request")
    assert verify(export(data, bundle, *options, report=True), "--key", key_file(data))["exit"] == 0


def test_after_pruning_the_first_key_is_enough(tmp_path, bundle):
    data = pruned_store(tmp_path / "data")
    for choice in (["--run", "late"], ["--all"], ["--since", "1h"]):
        assert verify(export(data, bundle, *choice, report=True), "--key", key_file(data))["pruned"]
        assert span_ids(bundle) == [1, 2] and not holds(bundle, "early-")


@pytest.mark.parametrize("table", ["spans", "leaves"])
@pytest.mark.parametrize("kept", [0, 1])
def test_spans_that_fail_their_seal_stop_the_export(tmp_path, bundle, table, kept):
    data = build_store(tmp_path / "data", request(span(id=1), action("a", parent=1), span(trace=2)))
    path = data / "lake" / read_manifest(data / "lake").of(table)[0].path
    pq.write_table(pq.read_table(path, partitioning=None)[:kept], path)
    result = cli("export", "--data", data, "--action", "a", "-o", bundle)
    assert (result.exit_code, "verify --lake" in result.stderr, list(tmp_path.glob("bundle*"))) == (1, True, [])
    assert action_ids(export(data, bundle, "--action", "a", "--no-spans")) == {"a"}


def test_what_was_just_acknowledged_is_included(tmp_path, bundle):
    with open_store(tmp_path / "data") as store:
        send(store, span(id=1), action("fresh", id=2, parent=1))
        assert span_ids(export(tmp_path / "data", bundle, "--action", "fresh")) == [1, 2]


def test_what_a_crash_kept_from_the_lake_is_owned_up_to(tmp_path, bundle, monkeypatch):
    monkeypatch.setattr(lag, "MAX_WAIT_SECONDS", 0)
    monkeypatch.setattr("sealspan.receiver.store.FLUSH_SECONDS", 600)
    with open_store(tmp_path / "live") as store:
        send(store, action("a", id=1))
        store.flush()
        send(store, span(id=2), action("b"))
        data = shutil.copytree(tmp_path / "live", tmp_path / "crashed")
    result = cli("export", "--data", data, "--all", "-o", bundle)
    assert "warning: 1 records and some spans" in result.stderr
    assert action_ids(bundle) == {"a", "b"}
    assert "had not reached the lake" in verify(bundle, "--key", key_file(data))["exporter_says"]
    assert "had not reached the lake" in cli("export", "--data", data, "--action", "b", "-o", bundle).stderr
    for command in (["sql", "from spans"], ["actions"], ["findings"], ["why", "a"]):
        assert "warning: 1 records and some spans" in cli(*command, "--data", data).stderr
    open_store(data).close()
    assert cli("actions", "--data", data).stderr == ""


def test_a_signed_record_that_breaks_the_format_costs_only_the_report(tmp_path, bundle):
    with open_store(data := tmp_path / "data") as store:
        store.append_records([Draft("action", {"action": {"action_id": "a"}, "outcome": {"state": "completed"}})])
    assert "error: no report can be drawn" in cli("export", "--data", data, "--all", "-o", bundle).stderr
    assert cli("export", "--data", data, "--all", "--no-report", "-o", bundle).exit_code == 0


def test_very_repetitive_spans_do_not_make_a_bomb(tmp_path, bundle, monkeypatch):
    monkeypatch.setattr("sealspan.evidence.bundle.archive.FREE_EXPANSION_BYTES", 0)
    data = build_store(tmp_path / "data", request(span("work", {f"padding{n}": "z " * 8000 for n in range(100)})))
    assert verify(export(data, bundle, "--trace", trace_hex(1)), "--key", key_file(data))["exit"] == 0
    assert bundle.stat().st_size > 1_000_000


class TestFleet:
    @pytest.fixture
    def fleet(self, tmp_path):
        traffic = {
            "one.example": request(span("agent", {"root_run_id": "split"}, id=1), action("here", id=2, parent=1)),
            "two.example": request(action("there", id=3, parent=1)),
            "idle.example": request(action("elsewhere", trace=2)),
        }
        for origin, body in traffic.items():
            config = Writer(tmp_path, f'[journal]\norigin = "{origin}"\n').config
            key_file(build_store(tmp_path / "fleet" / shard_directory(origin), body, config=config), tmp_path / origin)
        (tmp_path / "keys").write_text("".join((tmp_path / origin).read_text() for origin in traffic))
        return tmp_path / "fleet"

    def test_a_run_across_two_shards_is_one_bundle(self, fleet, bundle, tmp_path):
        export(fleet, bundle, "--run", "split", report=True)
        assert (span_ids(bundle, 1), span_ids(bundle, 2)) == ([1, 2], [3])
        assert bundle.with_suffix(".html").read_text().count("Which run caused it?") == 2
        verdict = verify(bundle, "--key", tmp_path / "one.example", "--key", tmp_path / "two.example")
        assert (verdict["exit"], [part["origin"] for part in verdict["journals"]]) == (
            0,
            ["one.example", "two.example"],
        )
        assert verify(bundle, "--key", tmp_path / "one.example")["signature"] == "unknown key"
        assert verify(bundle, "--key", tmp_path / "keys")["journals_absent"] == "idle.example"

    def test_every_shard_needs_a_key_and_every_key_a_shard(self, fleet, tmp_path):
        assert len(verify(fleet, "--key", tmp_path / "keys", "--lake")["journals"]) == 3
        assert cli("verify", fleet, "--key", tmp_path / "keys").stdout.endswith(
            "  result: verified\nresult: verified\n"
        )
        assert verify(fleet, "--key", tmp_path / "one.example")["exit"] == 1
        shutil.rmtree(fleet / shard_directory("idle.example"))
        assert "no shard for idle.example" in verify(fleet, "--key", tmp_path / "keys")["problem"]

    def test_rows_name_their_shard(self, fleet):
        rows = map(
            json.loads, cli("export", "--data", fleet, "--format", "ndjson", "--run", "split").stdout.splitlines()
        )
        assert [(row["origin"], row["seq"]) for row in rows] == [("one.example", 1), ("two.example", 1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "say what to export"),
        (["--run", "nowhere"], "no run in the store"),
        (["--run", "release", "--since", "1h"], "not both"),
        (["--since", "1h", "--until", "2h"], "earlier than"),
        (["--where", "false"], "nothing to export"),
        (["--where", "no_such_column"], "no_such_column"),
        (["--where", "true); drop table record_rows; select (1"], "one SQL condition"),
        (["--all", "-o", "rows.json"], ".json names no format"),
        (["--run", "re"], "at least 4 characters"),
        (["--all", "--follow"], "are for rows"),
        (["--run", "release", "--format", "csv", "--follow"], "take no ids"),
        (["--all", "--data", "no-such-store"], "there is no store"),
    ],
)
def test_bad_requests_name_their_cause(release, bundle, options, message):
    result = cli("export", "--data", release, "-o", bundle, *options)
    assert (result.exit_code, message in result.stderr, bundle.exists()) == (2, True, False), result.stderr
