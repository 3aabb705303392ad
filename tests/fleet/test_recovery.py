"""A damaged shard.json, and a shard that comes back from an older backup."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

from sealspan.config.store import RetentionConfig
from sealspan.config.values import Duration
from sealspan.errors import SealspanError
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import ApplyRetention, Erase, RotateKey, Targets
from tests.support.otlp import action, request, send
from tests.support.receiver import Receiver, eventually

pytestmark = pytest.mark.fleet

ACTIONS = "select action_id from actions order by all"
CONFLICT = "sealspan_fleet_conflict"


def edited(field, change):
    def edit(content):
        index = json.loads(content)
        return json.dumps(index | {field: change(index[field])}).encode()

    return edit


def damage_index(fleet, harm=lambda content: b""):
    (key,) = fleet.objects("-a/shard.json")
    fleet.s3.put(key, harm(fleet.s3.get(key)))


def contents(fleet):
    return {key: fleet.s3.get(key) for key in fleet.objects()}


@pytest.mark.parametrize(
    "harm",
    [
        lambda content: b"",
        lambda content: content[:100],
        lambda content: content.replace(b"audit", b"\xff"),
        edited("checkpoint", lambda text: text[:30]),
        edited("checkpoint", lambda text: text.replace("\n4\n", "\n94\n")),
        edited("first_key", str.swapcase),
    ],
    ids=["empty", "cut", "not text", "no checkpoint", "another size", "another key"],
)
def test_a_shard_writes_its_damaged_index_afresh(fleet, harm):
    send(store := fleet.shard("a"), action("kept"), action("erased"))
    fleet.publish(store)
    damage_index(fleet, harm)
    carry_out(store, Erase(Targets(actions=("erased",)), "privacy-officer", "a request"))
    fleet.publish(store)
    assert (fleet.column(ACTIONS), fleet.run("verify", "--lake").exit_code) == (["kept"], 0)


@pytest.mark.parametrize("harm", [lambda content: b"", edited("checkpoint", lambda text: text[:30])])
def test_readers_answer_from_the_other_shards_and_name_the_damaged_index(fleet, harm):
    for name in "ab":
        send(store := fleet.shard(name), action(f"on {name}"))
        fleet.publish(store)
    damage_index(fleet, harm)
    result = fleet.run("sql", ACTIONS, "--format", "json")
    assert (result.exit_code, json.loads(result.stdout or "[]")) == (1, [{"action_id": "on b"}])
    assert "-a/shard.json is damaged" in result.stderr


def test_a_damaged_index_lets_no_other_history_and_no_loss_through(fleet):
    fleet.shard("a")
    fleet.close_shards()
    shutil.copytree(fleet.folder / "a", fleet.folder / "restored")
    send(original := fleet.shard("a"), action("first"))
    fleet.publish(original)
    fleet.close_shards()
    damage_index(fleet)
    published = contents(fleet)

    with pytest.raises(SealspanError, match=r"a longer history \(3 records, against 1 here\)"):
        fleet.publish(restored := fleet.shard("a", folder="restored"))
    for other in (restored, fleet.shard("a", folder="impostor")):
        send(other, action("one"), action("two"))
        with pytest.raises(SealspanError, match="a history that this journal does not continue"):
            fleet.publish(other)
    shutil.rmtree(original.layout.lake)
    with pytest.raises(SealspanError, match="spans that this store has lost"):
        fleet.publish(fleet.shard("a"))
    assert contents(fleet) == published


@pytest.mark.parametrize("cause", ["a damaged segment", "pruning"])
def test_a_damaged_index_with_nothing_to_compare_has_to_be_deleted(fleet, cause):
    period = Duration(seconds=0.001)
    fleet.publish(store := fleet.shard("a", retention=RetentionConfig(journal=period, lake=period)))
    damage_index(fleet)
    send(store, *(action(f"act-{number}") for number in range(600)))
    if cause == "pruning":
        time.sleep(0.01)
        carry_out(store, ApplyRetention())
    else:
        fleet.s3.put(*fleet.objects("/journal/"), b"")
    with pytest.raises(SealspanError, match=r"delete shard\.json"):
        fleet.publish(store)
    fleet.s3.delete(*fleet.objects("shard.json"))
    fleet.publish(store)
    assert fleet.run("verify").exit_code == 0


def test_an_index_of_a_later_release_is_not_taken_for_damage(fleet):
    fleet.publish(store := fleet.shard("a"))
    damage_index(fleet, lambda content: b'{"version": 2}')
    with pytest.raises(SealspanError, match="a format that this release does not read"):
        fleet.publish(store)


def test_a_backup_from_before_a_rotation_does_not_take_the_new_signature_for_damage(fleet):
    fleet.shard("a")
    fleet.close_shards()
    shutil.copytree(fleet.folder / "a", fleet.folder / "restored")
    carry_out(original := fleet.shard("a"), RotateKey())
    fleet.publish(original)
    with pytest.raises(SealspanError, match="a longer history"):
        fleet.publish(fleet.shard("a", folder="restored"))


def config(fleet, origin="a"):
    return f'[journal]\norigin = "{origin}"\n[fleet]\nlocation = "{fleet.location}"\ninterval = "0.2s"\n'


@pytest.fixture
def restored(fleet):
    """A stopped shard, whose store is a backup that lacks a published action."""
    with Receiver(fleet.folder, config(fleet), env=os.environ | fleet.s3.settings("writer")) as shard:
        assert shard.post(request(action("before the backup"))).status == 200
        assert shard.run("backup", fleet.folder / "backup").exit_code == 0
        assert shard.post(request(action("after the backup"))).status == 200
    shard.data.rename(fleet.folder / "newest")
    (fleet.folder / "backup").rename(shard.data)
    return shard


@contextmanager
def outage(fleet):
    fleet.s3.stop()
    try:
        yield
    finally:
        fleet.s3.start()


def refusal(shard):
    result = subprocess.run(shard.command(), env=shard.env, capture_output=True, text=True, timeout=20)
    assert result.returncode == 2
    return result.stderr


def test_a_restored_shard_does_not_start_and_its_successor_does(fleet, restored):
    assert "After a restore" in refusal(restored)
    restored.data.rename(old := fleet.folder / "old")
    assert "another journal" in refusal(restored)  # A new store under the old origin.
    shutil.rmtree(restored.data)
    restored.config_file.write_text(config(fleet, "a2"))
    with restored:
        assert restored.post(request(action("on the successor"))).status == 200
    assert fleet.column(ACTIONS) == ["after the backup", "before the backup", "on the successor"]
    assert (old / "fleet-conflict").exists()


def test_a_restored_shard_starts_once_the_published_history_is_given_up(fleet, restored):
    refusal(restored)
    fleet.s3.delete(*fleet.objects("shard.json"))
    with restored:
        eventually(lambda: restored.metric("sealspan_fleet_published_records"))
        assert restored.metric(CONFLICT) == 0
    assert fleet.column(ACTIONS) == ["before the backup"]


def test_a_conflict_that_shows_after_the_start_is_a_metric_and_stops_the_next_start(fleet, restored):
    with ExitStack() as running:
        with outage(fleet):
            running.enter_context(restored)
        eventually(lambda: restored.metric(CONFLICT) == 1, 60)
        assert restored.post(request(action("on the fork"))).status == 200
    with outage(fleet):
        assert "fleet-conflict" in refusal(restored)
    assert restored.sql(ACTIONS) == [{"action_id": "before the backup"}, {"action_id": "on the fork"}]


def test_a_bucket_that_never_answers_does_not_hold_up_the_start(fleet):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = {"AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        began = time.monotonic()
        with Receiver(fleet.folder, config(fleet), env=os.environ | endpoint) as shard:
            assert time.monotonic() - began < 25
            assert shard.post(request(action("deploy"))).status == 200
            shard.kill()
