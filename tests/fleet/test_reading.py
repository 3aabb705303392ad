import json
import subprocess
import time

import pytest

from sealspan.errors import CheckFailedError
from sealspan.lake import connect
from sealspan.lake.fleet.cache import Cache
from tests.support.otlp import action, send, span
from tests.support.receiver import SEALSPAN, cli, eventually, query

pytestmark = pytest.mark.fleet

COUNT = "select count(*) from spans"


def tool(name, **ids):
    return span(
        f"execute_tool {name}", {"edge_type": "local_call", "gen_ai.tool.name": name, "root_run_id": "run-1"}, **ids
    )


@pytest.fixture
def shards(fleet):
    """One run: the outer tool's span went to one shard, the inner tool and the action to the other."""
    a, b = fleet.shard("a"), fleet.shard("b")
    send(a, tool("release", id=1), action("announce", id=4, parent=1))
    send(b, tool("roll_out", id=2, parent=1), action("deploy", {"outcome.state": "timeout"}, id=3, parent=2))
    fleet.publish(a, b, expected=["a", "b"])
    (fleet.folder / "keys.txt").write_text(f"{a.key}\n{b.key}\n")
    return a, b


def change_index(fleet, shard, change):
    (key,) = fleet.objects(f"-{shard}/shard.json")
    change(index := json.loads(fleet.s3.get(key)))
    fleet.s3.put(key, json.dumps(index).encode())


def test_a_run_that_crosses_two_shards_gives_one_answer(fleet, shards):
    assert fleet.sql("select action_id, root_run_id, tool_chain from actions order by all") == [
        {"action_id": "announce", "root_run_id": "run-1", "tool_chain": ["release"]},
        {"action_id": "deploy", "root_run_id": "run-1", "tool_chain": ["release", "roll_out"]},
    ]
    assert len(json.loads(fleet.run("actions", "--format", "json").stdout)) == 2
    why = fleet.run("why", "deploy")
    assert why.exit_code == 0
    assert why.stdout.index("release") < why.stdout.index("roll_out")
    assert {row["action_id"] for row in json.loads(fleet.run("findings", "--format", "json").stdout)} == {"deploy"}
    assert connect(fleet.location).execute(COUNT).fetchall() == [(4,)]


def test_a_run_that_crosses_two_shards_gives_one_bundle(fleet, shards):
    send(shards[1], tool("release", id=1), action("announce", id=4, parent=1))  # Resent.
    fleet.publish(shards[1])
    result = fleet.run("export", "--run", "run-1", "-o", bundle := fleet.folder / "run.zip")
    assert result.exit_code == 0, result.stderr
    verified = cli("verify", bundle, "--key", fleet.folder / "keys.txt")
    assert verified.exit_code == 0, verified.output
    assert all(f"audit.example/{name}" in verified.stdout for name in "ab")
    (fleet.folder / "one-key.txt").write_text(str(shards[0].key))
    assert cli("verify", bundle, "--key", fleet.folder / "one-key.txt").exit_code == 1


def test_verify_checks_each_shard_as_it_is_in_the_bucket_now(fleet, shards):
    verify = ("verify", fleet.location, "--key", fleet.folder / "keys.txt")
    result = cli(*verify)
    assert (result.exit_code, result.stdout.count("origin: audit.example/")) == (0, 2)
    (segment,) = fleet.objects("-b/journal/")
    fleet.s3.put(segment, fleet.s3.get(segment).replace(b"timeout", b"refused"))
    result = cli(*verify)
    assert (result.exit_code, "first_bad_sequence: 1" in result.stdout) == (1, True)


def test_a_missing_shard_is_reported_beside_the_answer(fleet, shards):
    for key in fleet.objects("-b/"):
        fleet.s3.delete(key)
    for command in (["sql", COUNT], ["actions"], ["why", "announce"], ["why", "deploy"], ["findings"], ["verify"]):
        result = fleet.run(*command)
        assert result.exit_code == 1
        assert "the shard audit.example/b is expected, and is missing" in result.stderr, command
    assert "announce" in fleet.run("actions").stdout
    assert fleet.run("export", "--run", "run-1", "-o", fleet.folder / "run.zip").exit_code == 1
    with pytest.raises(CheckFailedError, match=r"audit\.example/b is expected"):
        connect(fleet.location)
    assert query(f"{fleet.location}shard=audit-example-a", "select count(*) as n from spans") == [{"n": 2}]


def test_a_pinned_key_finds_a_missing_shard_that_the_bucket_does_not_admit_to(fleet, shards):
    for key in fleet.objects("-b/"):
        fleet.s3.delete(key)
    change_index(fleet, "a", lambda index: index.update(expected=[]))
    result = fleet.run("verify", "--key", fleet.folder / "keys.txt")
    assert (result.exit_code, "audit.example/b" in result.output) == (1, True)


@pytest.mark.parametrize("part", ["-b/shard.json", "-b/journal/", "-b/lake/spans/date="])
def test_a_missing_object_is_reported(fleet, shards, part):
    assert fleet.run("verify").exit_code == 0
    fleet.s3.delete(*fleet.objects(part))
    result = fleet.run("verify")
    assert (result.exit_code, "the fleet is incomplete" in result.stderr) == (1, True)


def test_a_shard_that_stopped_publishing_is_named_until_it_is_retired(fleet, shards, caplog):
    long_ago = int(time.time()) - 3600
    change_index(fleet, "b", lambda index: index.update(published_at=long_ago, overdue_at=long_ago + 310))
    assert fleet.column(COUNT) == [4]
    assert "the shard audit.example/b last published at" in caplog.text
    caplog.clear()
    fleet.publish(shards[0], expected=["a"])
    assert (fleet.column(COUNT), caplog.text) == ([4], "")


def test_a_reader_follows_a_shard_that_publishes_while_it_copies(fleet, shards, monkeypatch):
    fetch, pending = Cache.fetch, [action("late", trace=2)]

    def overtaken_fetch(cache, shard, name):
        if name.startswith("journal/") and pending:
            send(shards[0], pending.pop())
            fleet.publish(shards[0])
        return fetch(cache, shard, name)

    monkeypatch.setattr(Cache, "fetch", overtaken_fetch)
    result = fleet.run("verify")
    assert (result.exit_code, "records_checked: 5" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    "change",
    [
        lambda index: index["objects"].update({"journal/../../../outside": "shard.json"}),
        lambda index: index["manifest"]["files"][0].update(path="../../outside.parquet"),
        lambda index: index["manifest"]["files"][0].update(path="/outside.parquet"),
        lambda index: index["objects"].update({"lake/spans/empty.parquet": "lake/records/empty.parquet"}),
        lambda index: index.pop("checkpoint"),
    ],
)
def test_a_malformed_index_is_refused(fleet, shards, change):
    change_index(fleet, "a", change)
    result = fleet.run("verify")
    assert (result.exit_code, "shard.json is damaged" in result.stderr) == (1, True)


def test_the_cache_is_private_holds_only_what_was_needed_and_survives_a_killed_command(fleet, shards):
    waiting = subprocess.Popen([*SEALSPAN, "sql", "-", "--data", fleet.location], stdin=subprocess.PIPE)
    try:
        eventually(lambda: list(fleet.folder.glob("cache/sealspan/fleets/*/copies/*/*b/lake/manifest.json")))
        (cache,) = (fleet.folder / "cache" / "sealspan" / "fleets").iterdir()
        assert fleet.column(COUNT) == [4]
        assert len(list((cache / "copies").iterdir())) == 1
    finally:
        waiting.kill()
        waiting.communicate()
    assert fleet.column(COUNT) == [4]
    assert list((cache / "copies").iterdir()) == []
    assert cache.stat().st_mode & 0o077 == 0
    assert {path.read_bytes()[:4] for path in (cache / "objects").iterdir()} == {b"PAR1"}


def test_wrong_locations_and_credentials_are_named(fleet, monkeypatch):
    for location, message in {
        fleet.location: "no shard has published to s3://audit/fleet",
        "s3://": "write a fleet's location as s3://BUCKET/PREFIX",
        "s3://no-such-bucket/prod": "NoSuchBucket",
    }.items():
        result = cli("sql", COUNT, "--data", location)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    result = fleet.run("sql", COUNT)
    assert (result.exit_code, "SignatureDoesNotMatch" in result.stderr) == (2, True)
