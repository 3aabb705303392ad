import json

import pytest

from sealspan.lake.fleet.bucket import Bucket, StorageError
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import Erase, Targets
from tests.support.otlp import action, send, trace_hex
from tests.support.receiver import cli

pytestmark = pytest.mark.fleet

LEAK = "marmalade"


def scan(location):
    result = cli("scan", LEAK, "--format", "json", "--data", location)
    assert LEAK not in result.output
    return result, json.loads(result.stdout or "[]")


def leaky_shard(fleet):
    send(store := fleet.shard("a"), action("leaky", {"action.account": LEAK}))
    fleet.publish(store, fleet.shard("b"))
    return store


def erase(fleet, store):
    carry_out(store, Erase(Targets(actions=("leaky",)), "security", "a leak"))
    fleet.publish(store)


def refuse(*arguments):
    raise StorageError("AccessDenied")


def test_finds_a_value_in_the_bucket_until_its_erasure_is_published(fleet):
    store = leaky_shard(fleet)
    result, rows = scan(fleet.location)
    assert (result.exit_code, {row["trace_id"] for row in rows}) == (1, {trace_hex(1)})
    assert [row["file"].split("/")[:2] for row in rows] == [
        ["shard=audit-example-a", part] for part in ("lake", "lake", "journal")
    ]
    assert scan(f"{fleet.location}shard=audit-example-b")[0].exit_code == 0
    erase(fleet, store)
    assert scan(fleet.location)[0].exit_code == 0
    assert not (fleet.folder / "cache").exists()


def test_searches_objects_that_no_index_lists(fleet):
    fleet.s3.put(f"{fleet.prefix}shard=gone/shard.json", b"")
    fleet.s3.put(f"{fleet.prefix}shard=gone/journal/left.jsonl", f"\n{LEAK}".encode())
    _, rows = scan(fleet.location)
    assert [(row["file"], row["place"]) for row in rows] == [("shard=gone/journal/left.jsonl", "line 2")]


def test_follows_a_value_that_moves_during_the_search(fleet, monkeypatch):
    fleet.s3.put(old := f"{fleet.prefix}old", LEAK.encode())
    download = Bucket.download

    def overtaken_download(*arguments):
        fleet.s3.put(f"{fleet.prefix}new", LEAK.encode())
        fleet.s3.delete(old)
        return download(*arguments)

    monkeypatch.setattr(Bucket, "download", overtaken_download)
    assert [row["file"] for row in scan(fleet.location)[1]] == ["new"]


def test_what_cannot_be_searched_is_no_all_clear(fleet, monkeypatch):
    result, _ = scan(fleet.location)
    assert (result.exit_code, "there is nothing in s3://" in result.stderr) == (2, True)
    fleet.s3.put(f"{fleet.prefix}cut.parquet", b"PAR1 and no footer")
    result, _ = scan(fleet.location)
    assert (result.exit_code, "not searched: cut.parquet" in result.stderr) == (2, True)
    monkeypatch.setattr(Bucket, "download", refuse)
    result, _ = scan(fleet.location)
    assert (result.exit_code, "not searched: cut.parquet: AccessDenied" in result.stderr) == (2, True)


def test_a_bucket_without_versions_needs_no_right_to_list_them(fleet, monkeypatch):
    fleet.publish(fleet.shard("a"))
    monkeypatch.setattr(Bucket, "earlier_versions", refuse)
    assert scan(fleet.location)[0].exit_code == 0


def test_an_erased_value_is_found_in_the_versions_that_a_bucket_keeps(fleet, monkeypatch):
    fleet.s3.client.create_bucket(Bucket="versioned")
    fleet.s3.client.put_bucket_versioning(Bucket="versioned", VersioningConfiguration={"Status": "Enabled"})
    fleet.location = "s3://versioned/prod"
    erase(fleet, leaky_shard(fleet))
    result, rows = scan(fleet.location)
    assert (result.exit_code, [" (version " in row["file"] for row in rows]) == (1, [True] * 3)
    monkeypatch.setattr(Bucket, "earlier_versions", refuse)
    result, _ = scan(fleet.location)
    assert (result.exit_code, "not searched: the earlier versions" in result.stderr) == (2, True)
