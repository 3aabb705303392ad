import io
import json
import shutil
import threading
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sealspan.config import ConfigError
from sealspan.config.store import RetentionConfig
from sealspan.config.values import Duration
from sealspan.errors import CheckFailedError, SealspanError
from sealspan.lake.fleet.bucket import Bucket, StorageError
from sealspan.lake.manifest import read_manifest
from sealspan.lake.writer import LakeWriter
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import ApplyRetention, Erase, Rebuild, RotateKey, Targets
from tests.support.otlp import action, send, span, span_hex

pytestmark = pytest.mark.fleet

ACTIONS = "select action_id from records where kind = 'action' and not erased order by all"
ERASE = Erase(Targets(actions=("private-matter",)), "privacy-officer", "a request")


def holds(content, text):
    if content.startswith(b"PAR1"):
        content = str(pq.read_table(io.BytesIO(content)).to_pylist()).encode()
    return text.encode() in content


def copies_of(text, fleet):
    """In the bucket, and in the reader's cache."""
    cached = [path.read_bytes() for path in (fleet.folder / "cache").rglob("*") if path.is_file()]
    return [sum(holds(content, text) for content in place) for place in (map(fleet.s3.get, fleet.objects()), cached)]


def test_a_quiet_shard_is_readable_and_publishes_no_secret(fleet):
    store = fleet.shard("a")
    send(store, action("deploy"))
    (store.layout.journal / "0000000000000256.jsonl").write_text("not signed")
    fleet.publish(store)
    assert fleet.column(ACTIONS) == ["deploy"]
    assert fleet.run("verify").exit_code == 0
    assert {key.split("/")[2] for key in fleet.objects()} == {"journal", "lake", "shard.json"}
    for text in ("not signed", *(key.read_text().strip() for key in store.layout.signing_key.parent.iterdir())):
        assert copies_of(text, fleet) == [0, 0]


def test_a_round_sends_only_what_is_new(fleet, monkeypatch):
    uploader = fleet.uploader(store := fleet.shard("a"))
    send(store, *(action(f"act-{number}") for number in range(600)))
    store.flush()
    uploader.run()
    sent, put = [], Bucket.put
    monkeypatch.setattr(Bucket, "put", lambda self, name, *a, **k: sent.append(name) or put(self, name, *a, **k))
    uploader.run()
    assert sent == []
    send(store, action("one more"))
    store.flush()
    fleet.uploader(store).run()  # As after a restart.
    assert [name.split("/")[0] for name in sent] == ["journal", "lake", "lake", "lake", "shard.json"]
    assert len(fleet.objects("/journal/")) == 3


def test_a_round_cut_short_at_any_step_leaves_a_sound_fleet(fleet, monkeypatch):
    store, put, allowed = fleet.shard("a"), Bucket.put, [0]
    fleet.publish(store)

    def failing_put(*arguments, **options):
        allowed[0] -= 1
        if allowed[0] < 0:
            raise StorageError("the connection broke")
        return put(*arguments, **options)

    monkeypatch.setattr(Bucket, "put", failing_put)
    send(store, action("deploy"))
    for _ in range(4):  # Each attempt gets one object further.
        allowed[0] = 1
        with pytest.raises(StorageError):
            fleet.publish(store)
        assert (fleet.column(ACTIONS), fleet.run("verify").exit_code) == ([], 0)
    allowed[0] = 1
    fleet.publish(store)
    assert fleet.column(ACTIONS) == ["deploy"]


def test_erasure_reaches_the_bucket_and_then_the_readers_cache(fleet):
    uploader = fleet.uploader(store := fleet.shard("a"))
    for number in range(9):
        send(store, action("private-matter" if number == 0 else f"act-{number}", trace=number + 1))
        store.flush()
        uploader.run()
    with store.maintaining("compaction") as session:
        session.lake.compact_once()
    uploader.run()
    assert fleet.run("verify").exit_code == 0
    assert min(copies_of("private-matter", fleet)) >= 2

    carry_out(store, ERASE)
    uploader.run()
    assert len(fleet.column(ACTIONS)) == 8
    assert copies_of("private-matter", fleet) == [0, 0]
    assert fleet.run("verify").exit_code == 0


def test_an_erasure_in_the_middle_of_a_round_is_published_whole(fleet, monkeypatch):
    store, put, orders = fleet.shard("a"), Bucket.put, [ERASE]
    send(store, action("private-matter"), action("kept", trace=2))

    def put_during_erasure(*arguments, **options):
        while orders:
            carry_out(store, orders.pop())
        return put(*arguments, **options)

    monkeypatch.setattr(Bucket, "put", put_during_erasure)
    fleet.publish(store)
    assert (fleet.column(ACTIONS), fleet.run("verify").exit_code) == (["kept"], 0)
    assert copies_of("private-matter", fleet) == [0, 0]


def test_a_round_in_the_middle_of_a_flush_publishes_the_seal_with_its_spans(fleet, monkeypatch):
    uploader, add, sealed = fleet.uploader(store := fleet.shard("a")), LakeWriter.add, threading.Event()

    def slow_add(*arguments, **options):
        sealed.set()
        time.sleep(0.5)
        add(*arguments, **options)

    monkeypatch.setattr(LakeWriter, "add", slow_add)
    send(store, span())
    assert sealed.wait(30)
    uploader.run()
    assert "lake: matches: 2 records and 1 spans" in fleet.run("verify", "--lake").stdout


def test_retention_and_a_new_key_reach_the_bucket_even_after_a_long_outage(fleet):
    period = Duration(seconds=0.001)
    store = fleet.shard("a", retention=RetentionConfig(journal=period, lake=period))
    send(store, action("long-ago"))
    fleet.publish(store)
    send(store, *(action(f"act-{number}") for number in range(600)))
    carry_out(store, RotateKey())
    time.sleep(0.01)
    carry_out(store, ApplyRetention())
    with store.maintaining("compaction") as session:
        session.lake.delete_retired(grace=0)
    fleet.publish(store)
    result = fleet.run("verify")
    assert (result.exit_code, "first_sequence: 512" in result.stdout) == (0, True)
    assert copies_of("long-ago", fleet) == [0, 0]


def test_a_shard_never_publishes_over_another_or_a_longer_or_a_forked_history(fleet):
    fleet.shard("a")
    fleet.close_shards()
    shutil.copytree(fleet.folder / "a", fleet.folder / "restored")
    send(original := fleet.shard("a"), action("first"), action("second"))
    fleet.publish(original)
    published = {key: fleet.s3.get(key) for key in fleet.objects()}

    with pytest.raises(SealspanError, match="holds another journal"):
        fleet.publish(fleet.shard("a", folder="impostor"))
    with pytest.raises(SealspanError, match=r"a longer history \(4 records, against 1 here\)"):
        fleet.publish(restored := fleet.shard("a", folder="restored"))
    for name in ("as long", "longer"):
        send(restored, action(name), action(f"{name} too"))
        with pytest.raises(SealspanError, match="a history that this journal does not continue"):
            fleet.publish(restored)
    assert {key: fleet.s3.get(key) for key in fleet.objects()} == published


def test_of_two_journals_that_race_for_one_place_only_the_first_is_published(fleet, monkeypatch):
    slow, swap, rivals = fleet.shard("a"), Bucket.swap, [fleet.shard("a", folder="rival")]
    send(rivals[0], action("first"))

    def overtaken_swap(*arguments):
        while rivals:
            fleet.publish(rivals.pop())
        return swap(*arguments)

    monkeypatch.setattr(Bucket, "swap", overtaken_swap)
    with pytest.raises(StorageError, match="PreconditionFailed"):
        fleet.publish(slow)
    assert (fleet.column(ACTIONS), fleet.run("verify").exit_code) == (["first"], 0)


def test_damage_on_the_shard_does_not_replace_the_published_copy(fleet):
    store = fleet.shard("a")
    send(store, *(action(f"act-{number}") for number in range(300)))
    uploader = fleet.uploader(store)
    store.flush()
    uploader.run()
    segment = store.layout.journal / "0000000000000000.jsonl"
    segment.write_bytes(segment.read_bytes().replace(b"act-7", b"act-8"))
    with pytest.raises(CheckFailedError):
        uploader.run()
    segment.unlink()
    with pytest.raises(FileNotFoundError):
        uploader.run()
    assert fleet.run("verify").exit_code == 0


def test_what_is_deleted_from_the_bucket_is_published_again(fleet):
    uploader = fleet.uploader(store := fleet.shard("a"))
    uploader.run()
    for key in fleet.objects():
        fleet.s3.delete(key)
    send(store, span())
    store.flush()
    uploader.run()
    assert fleet.run("verify").exit_code == 0
    assert json.loads(fleet.s3.get(*fleet.objects("shard.json")))["manifest"]["flush"] == 1


def test_wrong_settings_are_named(fleet):
    store = fleet.shard("a")
    with pytest.raises(ConfigError, match=r"does not list this journal's origin, which is audit\.example/a"):
        fleet.uploader(store, expected=["b"])
    with pytest.raises(StorageError, match="AccessDenied"):
        fleet.uploader(store, identity="reader").run()


def test_a_fork_stays_unpublished_once_pruning_has_hidden_it(fleet):
    fleet.shard("a")
    fleet.close_shards()
    shutil.copytree(fleet.folder / "a", fleet.folder / "restored")
    send(original := fleet.shard("a"), action("real"))
    fleet.publish(original)
    period = Duration(seconds=0.001)
    restored = fleet.shard("a", folder="restored", retention=RetentionConfig(journal=period, lake=period))
    with pytest.raises(SealspanError, match="a longer history"):
        fleet.publish(restored)
    send(restored, *(action(f"act-{number}") for number in range(600)))
    time.sleep(0.01)
    assert "begins at record 512" in carry_out(restored, ApplyRetention())
    with pytest.raises(SealspanError, match="does not continue"):
        fleet.publish(restored)
    assert fleet.column(ACTIONS) == ["real"]


def test_spans_that_a_shard_has_lost_stay_in_the_bucket_until_they_are_given_up(fleet):
    send(store := fleet.shard("a"), span("only copy"))
    fleet.publish(store)
    fleet.close_shards()
    shutil.rmtree(store.layout.lake)
    send(store := fleet.shard("a"), span("later", trace=2))
    with pytest.raises(SealspanError, match="spans that this store has lost"):
        fleet.publish(store)
    assert fleet.column("select name from spans") == ["only copy"]
    fleet.s3.delete(*fleet.objects("shard.json"))
    fleet.publish(store)
    assert fleet.column("select name from spans") == ["later"]


def three_published_flushes(fleet):
    store = fleet.shard("a")
    for flush in (1, 2, 3):
        send(store, *(span(f"span {number}", id=number) for number in (10 * flush, 10 * flush + 1)))
        fleet.publish(store)
    return store


def lose_second_flush(store):
    lost = read_manifest(store.layout.lake).of("spans")[1].path
    (store.layout.lake / lost).unlink()
    carry_out(store, Rebuild(give_up=(lost,)))


def merge_spans(store):
    with store.maintaining("compaction") as session:
        files = session.lake.manifest.of("spans")
        session.lake.replace(files, pa.concat_tables(map(session.lake.read, files)))


def erase_span_20(store):
    carry_out(store, Erase(Targets(spans=(span_hex(20),)), "privacy-officer", "a request"))


@pytest.mark.parametrize(
    "steps",
    [
        (lose_second_flush, merge_spans),
        (erase_span_20, lose_second_flush),
        (erase_span_20, lose_second_flush, merge_spans),
    ],
)
def test_a_merge_or_an_erasure_does_not_excuse_lost_spans(fleet, steps):
    store = three_published_flushes(fleet)
    for step in steps:
        step(store)
    with pytest.raises(SealspanError, match="spans that this store has lost"):
        fleet.publish(store)
    assert "span 21" in fleet.column("select name from spans")


def test_an_erasure_that_was_published_does_not_excuse_a_later_loss(fleet):
    erase_span_20(store := three_published_flushes(fleet))
    fleet.publish(store)
    lose_second_flush(store)
    with pytest.raises(SealspanError, match="spans that this store has lost"):
        fleet.publish(store)


def test_spans_that_were_given_up_in_the_bucket_too_hold_up_no_later_merge_or_erasure(fleet):
    lose_second_flush(store := three_published_flushes(fleet))
    fleet.s3.delete(*fleet.objects("shard.json"))
    fleet.publish(store)
    merge_spans(store)
    carry_out(store, Erase(Targets(spans=(span_hex(10),)), "privacy-officer", "a request"))
    fleet.publish(store)
    assert fleet.column("select name from spans order by all") == ["span 11", "span 30", "span 31"]


def test_a_damaged_lake_file_is_published_only_once_it_is_repaired(fleet):
    fleet.publish(store := fleet.shard("a"))
    send(store, span("kept"))
    store.flush()
    [path] = store.layout.lake.glob("spans/date=*/*.parquet")
    sound = path.read_bytes()
    path.write_bytes(sound[:100])
    with pytest.raises(SealspanError, match=f"{path.name} cannot be read"):
        fleet.publish(store)
    assert fleet.column("select name from spans") == []
    path.write_bytes(sound)
    fleet.publish(store)
    assert fleet.column("select name from spans") == ["kept"]


def test_a_query_answers_from_the_lake_files_that_are_left(fleet):
    store = fleet.shard("a")
    for number, name in enumerate(("deleted", "kept"), 1):
        send(store, span(name, trace=number))
        fleet.publish(store)
    fleet.s3.delete(min(fleet.objects("/spans/date=")))
    result = fleet.run("sql", "select name from spans", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)) == (1, [{"name": "kept"}])
    assert ".parquet is missing" in result.stderr
