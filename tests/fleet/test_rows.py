"""Several shards as one, read from a directory. These need no server."""

import pytest

from sealspan.config import Config
from sealspan.config.store import JournalConfig
from sealspan.shards import shard_directory
from tests.support.otlp import action, build_store, request, span
from tests.support.receiver import cli, query


def build_fleet(folder, **batches):
    for name, spans in batches.items():
        config = Config(journal=JournalConfig(origin=f"audit.example/{name}'s"))
        build_store(folder / shard_directory(config.journal.origin), request(*spans), config=config)
    return folder


def counts(fleet):
    tables = {"spans": "spans", "records": "records where kind = 'action'", "attempts": "attempts"}
    return query(fleet, "select " + ", ".join(f"(select count(*) from {t}) as {name}" for name, t in tables.items()))[0]


def test_a_batch_resent_to_other_shards_is_counted_once_where_it_arrived_first(tmp_path):
    # Each shard digests the prompt and the masked key under a key of its own.
    chat = span("chat", {"gen_ai.input.messages": "Roll it out.", "sent to someone@example.com": 1}, id=1)
    batch = [
        chat,
        action("deploy", id=2, parent=1),
        span("GET", {"http.request.method": "GET", "url.full": "https://a.example/"}, kind=3),
    ]
    fleet = build_fleet(tmp_path, b=batch, a=[*batch, span("only here")], c=batch)
    assert len(query(fleet, "select distinct attributes from fleet.spans where name = 'chat'")) == 3
    assert counts(fleet) == {"spans": 4, "records": 2, "attempts": 2}
    assert query(fleet, "select distinct shard from records where kind = 'action'") == [{"shard": "audit.example/b's"}]


def test_copies_that_disagree_are_both_kept(tmp_path):
    fleet = build_fleet(tmp_path, a=[action("deploy", id=1)], b=[action("deploy", {"action.port": 8443}, id=1)])
    found = counts(fleet)
    assert (found["spans"], found["records"]) == (2, 2)


def test_records_with_one_number_in_different_shards_stay_apart(tmp_path):
    fleet = build_fleet(tmp_path, a=[action("one", trace=1)], b=[action("two", {"outcome.state": "timeout"}, trace=2)])
    assert query(fleet, "select action_id, state, attempts from actions order by all") == [
        {"action_id": "one", "state": "completed", "attempts": 1},
        {"action_id": "two", "state": "timeout", "attempts": 1},
    ]


@pytest.mark.parametrize("command", [["serve"], ["import", "traces.json"], ["prune"], ["keys", "rotate"]])
def test_commands_that_write_refuse_a_bucket(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli(*command, "--data", "s3://audit/prod")
    assert (result.exit_code, "needs a store on disk" in result.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == []
