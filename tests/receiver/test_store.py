import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from sealspan import times
from sealspan.config import Config
from sealspan.config.store import JournalConfig, ReceiverConfig
from sealspan.errors import SealspanError, UnavailableError
from sealspan.journal.record import Draft
from tests.faults.scenario import single_threaded
from tests.support.otlp import action, build_store, open_store, request, send, span
from tests.support.receiver import cli, query


def count(data, rows="spans"):
    return query(data, f"select count(*) n from {rows}")[0]["n"]


def crash_with_spans_in_the_log(tmp_path, commits=2):
    with single_threaded(), open_store(tmp_path / "live") as store:
        for n in range(1, commits + 1):
            send(store, span(f"span {n}", id=n))
        return shutil.copytree(tmp_path / "live", tmp_path / "data")


def test_the_same_ids_with_other_content_are_both_kept_and_flagged(tmp_path):
    data = build_store(tmp_path / "data", request(action("act_1", id=1)), request(action("act_2", id=1)))
    assert (count(data), count(data, "records where kind = 'action'")) == (2, 2)
    assert count(data, "findings where kind like 'conflict%'") >= 1


def test_resends_are_known_throughout_the_window_and_across_a_restart(tmp_path):
    config = Config(receiver=ReceiverConfig(resend_window_spans=1000))
    batches = [[span(id=batch * 1000 + n + (batch % 2 << 63)) for n in range(1, 251)] for batch in range(20)]
    with open_store(tmp_path, config) as store:
        for sent, batch in enumerate(batches, 1):
            assert send(store, *batch).stored == 250
            assert send(store, *batches[max(sent - 4, 0)]).duplicates == 250
            store.flush()
        assert send(store, *batches[0]).stored == 250  # Past the window, which is what bounds memory.
    with open_store(tmp_path, config) as store:
        assert [send(store, *batch).duplicates for batch in batches[-3:]] == [250] * 3


def test_partly_resent_batches_of_any_size_keep_each_span_with_its_record(tmp_path):
    actions = [action(f"act_{n}", id=n, trace=n % 7 + 1) for n in range(1, 901)]
    with single_threaded(), open_store(tmp_path) as store:
        batches = [actions[:3], actions[:700:2] * 2, actions[1:9], actions]
        assert [send(store, *batch).stored for batch in batches] == [3, 348, 3, 546]
    pairs = "records JOIN spans USING (span_id) WHERE action_id = (attributes ->> 'action.action_id')"
    assert [count(tmp_path, rows) for rows in ("spans", "records WHERE kind = 'action'", pairs)] == [900] * 3
    assert cli("verify", tmp_path, "--lake").exit_code == 0


def test_concurrent_commits_each_get_their_own_records(tmp_path):
    with open_store(tmp_path) as store, ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda n: store.append_records([Draft("action", {"n": n})] * 2), range(200)))
    assert [[record.body["n"] for record in records] for records in answers] == [[n, n] for n in range(200)]
    assert sorted(record.seq for records in answers for record in records) == list(range(1, 401))


def test_a_write_from_before_a_recovery_is_refused(tmp_path):
    with open_store(tmp_path) as store:
        with pytest.raises(UnavailableError):
            store.append_records([Draft("action", {})], generation=store.generation - 1)
        assert store.size == 1


def test_a_clock_that_jumps_changes_no_order(tmp_path):
    with open_store(tmp_path) as store:
        for n, days in enumerate([0, 400, -400, 0]):
            with mock.patch.object(times, "now", lambda days=days: (int(time.time()) + days * 86400) * 10**9):
                send(store, action(f"act_{n}"))
                store.flush()
    ids = query(tmp_path, "select action_id from records where kind = 'action' order by seq")
    assert [row["action_id"] for row in ids] == ["act_0", "act_1", "act_2", "act_3"]
    assert cli("verify", tmp_path, "--lake").exit_code == 0


def test_recovery_seals_no_span_that_somebody_put_in_the_log(tmp_path):
    data = crash_with_spans_in_the_log(tmp_path)
    [log] = data.glob("wal/*")
    log.write_bytes(log.read_bytes().replace(b"span 2", b"forged"))
    open_store(data).close()
    assert query(data, "select name from spans") == [{"name": "span 1"}]


def test_damage_before_acknowledged_spans_stops_the_writer(tmp_path):
    data = crash_with_spans_in_the_log(tmp_path)
    [log] = data.glob("wal/*")
    log.write_bytes(damaged := log.read_bytes().replace(b"span 1", b"rotten"))
    with pytest.raises(SealspanError, match="before spans that were acknowledged"):
        open_store(data)
    assert log.read_bytes() == damaged


def test_a_lost_digest_key_does_not_silently_drop_the_log(tmp_path):
    data = crash_with_spans_in_the_log(tmp_path)
    (data / "keys/signing.digest.key").unlink()
    with pytest.raises(SealspanError, match="digest key"):
        open_store(data)


@pytest.mark.parametrize(("part", "cause"), [("journal", "would fork"), ("lake/manifest.json", "older than the files")])
def test_one_part_restored_alone_is_refused_and_nothing_deleted(tmp_path, part, cause):
    data = build_store(tmp_path / "data", request(action("act_1")))
    old = shutil.copytree(data, tmp_path / "old")
    build_store(data, request(action("act_2")))
    (data / part).rename(tmp_path / "newer")
    (old / part).rename(data / part)
    files = set(data.rglob("*.parquet"))
    with pytest.raises(SealspanError, match=cause):
        open_store(data)
    assert set(data.rglob("*.parquet")) == files


def test_a_damaged_lake_file_does_not_stop_the_journal_or_other_merges(tmp_path):
    data = build_store(tmp_path / "data", request(span()))
    next(data.glob("lake/spans/*/*.parquet")).write_bytes(b"not parquet")
    build_store(data, *(request(action(f"act_{n}")) for n in range(17)))
    assert len(list(data.glob("lake/spans/*/*.parquet"))) <= 10
    assert cli("verify", data).exit_code == 0


def test_the_key_can_live_outside_the_store(tmp_path):
    config = Config(journal=JournalConfig(origin="audit.example/prod", key_file=tmp_path / "secrets/prod.key"))
    data = build_store(tmp_path / "data", request(action("act_1")), config=config)
    assert not list(data.rglob("*.key"))
    assert cli("keys", "public", "--data", data).stdout.startswith("audit.example/prod+")
    assert cli("verify", data).exit_code == 0
    with pytest.raises(SealspanError, match="signing key is not at"):
        open_store(data)
    config.journal.key_file.write_bytes(
        b"\xef\xbb\xbf" + config.journal.key_file.read_bytes().replace(b"\n", b"\r\n\r\n")
    )
    open_store(data, config).close()
    config.journal.key_file.chmod(0o644)
    with pytest.raises(SealspanError, match="chmod 600"):
        open_store(data, config)
