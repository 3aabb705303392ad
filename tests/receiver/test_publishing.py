"""Publishing, and the refusal to fork. With `-m peers`, the tests that take `witness` run against litewitness."""

import os
import shutil
import socket
import time

import pytest

from sealspan.config import ConfigError
from sealspan.errors import SealspanError
from sealspan.evidence import backup
from sealspan.journal.checkpoint import Checkpoint, load_checkpoint
from sealspan.journal.note import Signer, Verifier
from sealspan.journal.witness.client import BehindError, ForkedError
from sealspan.receiver.lifecycle.orders import ApplyRetention, RotateKey
from sealspan.receiver.publishing import WouldForkError
from tests.support.otlp import action, build_store, open_store, request
from tests.support.outsiders import LiteWitness, SmallWitness
from tests.support.publishing import DIRECTORY, Writer, verify, witness_flags
from tests.support.receiver import Receiver, cli, eventually

PRUNING = '[journal]\nsegment_kib = 1\n[retention]\njournal = "0.001s"\nlake = "0.001s"\n'


@pytest.fixture(params=[SmallWitness, pytest.param(LiteWitness, marks=pytest.mark.peers)])
def witness(request, tmp_path):
    with request.param(tmp_path) as running:
        yield running


@pytest.fixture
def flaky(tmp_path):
    """A witness that can be taken down."""
    with SmallWitness(tmp_path, "flaky.example") as running:
        yield running


def witnessed_writer(folder, witness, *config):
    writer = Writer(folder, *config, witness.config)
    writer.write()
    witness.trust(writer.journal.history.key)
    assert not writer.publish()
    return writer


def restore_behind(writer):
    """Publish 5 records, then put back a backup of 2."""
    writer.back_up()
    assert writer.write(3) == 5
    assert not writer.publish()
    writer.restore()


def write_unchecked(writer, count):
    config_text = writer.config_file.read_text()
    writer.configure()
    writer.write(count)
    writer.configure(config_text)


def sample(name, destination):
    return f'sealspan_publish_{name}{{destination="{destination}"}}'


def test_a_receiver_publishes_on_a_timer_while_idle_and_at_shutdown(tmp_path, witness):
    writer = witnessed_writer(tmp_path, witness)
    with Receiver(tmp_path, DIRECTORY + 'interval = "0.1s"\n' + witness.config) as receiver:
        assert receiver.post(request(action("first"))).status == 200
        receiver.settle()
        size = writer.journal.size
        for name in ("directory", witness.name):
            eventually(lambda name=name: receiver.metric(sample("records", name)) == size)
        copies = [writer.outside, *writer.layout.witnessed.glob("witness-*.checkpoint")]
        idle_since = time.time()
        eventually(lambda: all(path.stat().st_mtime > idle_since for path in copies))

    with Receiver(tmp_path, DIRECTORY + 'interval = "1h"\n' + witness.config) as receiver:
        assert receiver.post(request(action("last"))).status == 200
    assert load_checkpoint(writer.outside).size == writer.journal.size > size
    verdict = verify(writer.data, "--checkpoint", writer.outside, *witness_flags(witness))
    assert verdict["exit"] == 0
    assert verdict["witnesses"].startswith(f"quorum met up to record {writer.journal.size - 1}, as of ")


def test_an_outage_holds_up_nothing_and_shows_in_the_metrics_and_the_verdict(tmp_path, flaky):
    writer = witnessed_writer(tmp_path, flaky)
    [copy] = writer.layout.witnessed.glob("witness-*.checkpoint")
    os.utime(copy, (time.time() - 3600,) * 2)
    flaky.down = True
    with socket.create_server(("127.0.0.1", 0)) as silent, SmallWitness(tmp_path, "silent.example") as hung:
        hung.url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        config = DIRECTORY + 'interval = "0.1s"\ntimeout = "0.5s"\n' + flaky.config + hung.config
        with Receiver(tmp_path, config) as receiver:
            assert receiver.post(request(action("during"))).status == 200
            eventually(lambda: receiver.metric(sample("records", "directory")) > 2)
            eventually(lambda: all(receiver.metric(sample("failures_total", w.name)) > 1 for w in (flaky, hung)))
            assert receiver.metric(sample("age_seconds", flaky.name)) > 3600
            verdict = verify(writer.data, *witness_flags(flaky))
            assert f"{flaky.name} failing since " in verdict["publishing"]
            assert "up to record 1, " in verdict["witnesses"] and "rest on the writer's key" in verdict["witnesses"]

            flaky.down = False
            eventually(lambda: receiver.metric(sample("age_seconds", flaky.name)) < 3600)
            eventually(lambda: flaky.name not in verify(writer.data)["publishing"])
    assert f"starting without knowing what {hung.name} has seen" in receiver.log.read_text()


def test_a_directory_that_cannot_be_written_is_an_outage_until_it_is_no_longer_configured(tmp_path):
    (tmp_path / "outside").write_text("in the way")
    writer = Writer(tmp_path, DIRECTORY)
    writer.write()
    assert isinstance(writer.publish()["directory"], OSError)
    assert verify(writer.data)["publishing"].startswith("directory failing since ")
    writer.configure()
    writer.publish()
    assert "publishing" not in verify(writer.data)


def test_a_restored_writer_is_stopped_by_the_directory(tmp_path):
    writer = Writer(tmp_path, DIRECTORY)
    writer.write()
    restore_behind(writer)
    result = cli(
        "serve", "--data", writer.data, "--config", writer.config_file, "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"
    )
    assert result.exit_code == 2
    assert "directory: it has seen 5 records, and this journal holds only 2" in result.stderr
    assert writer.journal.size == 2

    shutil.rmtree(writer.outside.parent)  # As when the share is not mounted at the next start.
    with pytest.raises(WouldForkError, match="notes a conflict with directory"):
        writer.open()


@pytest.mark.parametrize("lose", [os.unlink, lambda checkpoint: shutil.rmtree(checkpoint.parent)])
def test_a_directory_that_has_lost_its_checkpoint_is_an_outage_until_it_is_given_up(tmp_path, caplog, lose):
    writer = Writer(tmp_path, DIRECTORY)
    writer.write()
    writer.publish()
    lose(writer.outside)
    writer.write()
    assert "is it mounted?" in caplog.text
    assert "is it mounted?" in str(writer.publish()["directory"])
    assert not writer.outside.exists()
    assert verify(writer.data)["publishing"].startswith("directory failing since ")

    (writer.layout.witnessed / "directory.path").unlink()
    assert not writer.publish()
    assert load_checkpoint(writer.outside).size == writer.journal.size


def test_another_directory_can_be_configured(tmp_path):
    writer = Writer(tmp_path, DIRECTORY)
    writer.write()
    writer.publish()
    writer.configure(DIRECTORY.replace("outside", "elsewhere"))
    assert not writer.publish()
    assert (tmp_path / "elsewhere" / "checkpoint").read_bytes() == writer.outside.read_bytes()


@pytest.mark.parametrize(("appended", "error"), [(1, BehindError), (3, ForkedError), (4, ForkedError)])
def test_a_fork_replaces_nothing_outside_and_stops_the_next_start(tmp_path, witness, appended, error):
    writer = witnessed_writer(tmp_path, witness, DIRECTORY)
    restore_behind(writer)
    published = writer.outside.read_bytes()
    write_unchecked(writer, appended)

    assert {name: type(e) for name, e in writer.publish().items()} == {"directory": error, witness.name: error}
    assert writer.outside.read_bytes() == published
    verdict = verify(writer.data, *witness_flags(witness))
    assert verdict["exit"] == 1 and f"{witness.name} in conflict since" in verdict["publishing"]
    with pytest.raises(WouldForkError):
        open_store(writer.data)


def test_a_restored_writer_is_stopped_by_a_witness(tmp_path, witness):
    writer = witnessed_writer(tmp_path, witness)
    restore_behind(writer)
    with pytest.raises(WouldForkError, match="it has seen 5 records, and this journal holds only 2"):
        writer.open()


def test_a_journal_restored_alone_is_stopped_by_the_copies_in_the_store(tmp_path):
    writer = Writer(tmp_path, DIRECTORY)
    writer.write()
    writer.back_up()
    writer.write(3)
    writer.publish()
    for part in ("journal", "lake"):
        shutil.rmtree(writer.data / part)
        shutil.copytree(tmp_path / "backup" / part, writer.data / part)
    with pytest.raises(WouldForkError, match=r"directory\.checkpoint: it has seen 5"):
        open_store(writer.data)


def test_a_lost_store_is_not_begun_again_under_its_old_key(tmp_path, witness):
    writer = witnessed_writer(tmp_path, witness, '[journal]\nkey_file = "signing.key"\n')
    shutil.rmtree(writer.data)
    with pytest.raises(WouldForkError, match="it has seen 2 records"):
        writer.open()
    assert not writer.layout.journal.exists()


def test_a_new_store_does_not_take_over_another_journals_directory(tmp_path):
    writer = Writer(tmp_path, DIRECTORY)
    writer.write()
    writer.publish()
    shutil.rmtree(writer.data)
    with pytest.raises(SealspanError, match=r"publish\.directory: it holds a checkpoint of another journal"):
        writer.open()


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    writer = Writer(tmp_path, DIRECTORY)
    writer.outside.parent.mkdir()
    writer.outside.write_text("notes")
    writer.write()
    assert "is damaged" in str(writer.publish()["directory"])
    assert writer.outside.read_text() == "notes"


def test_a_checkpoint_that_the_writer_did_not_sign_is_not_published(tmp_path):
    writer = Writer(tmp_path, DIRECTORY)
    writer.write()
    writer.publish()
    published = writer.outside.read_bytes()
    writer.write()
    head = writer.journal.checkpoint
    writer.journal.files.checkpoint_path.write_text(
        str(Checkpoint.sign(head.size, head.root, Signer.generate(head.origin)))
    )
    assert "not signed by the key" in str(writer.publish()["directory"])
    assert writer.outside.read_bytes() == published


def test_the_directory_cannot_be_inside_the_store(tmp_path):
    writer = Writer(tmp_path, '[publish]\ndirectory = "data/outside"\n')
    writer.write()
    with pytest.raises(SealspanError, match="inside the store"):
        writer.publish()


def test_a_backup_verifies_although_publishing_went_on_while_it_was_made(tmp_path, flaky, monkeypatch):
    writer = witnessed_writer(tmp_path, flaky)
    copy_journal = backup._copy_journal

    def slowly(*arguments):
        writer.write(3)
        writer.publish()
        copy_journal(*arguments)

    monkeypatch.setattr(backup, "_copy_journal", slowly)
    assert backup.back_up(writer.layout, tmp_path / "backup").size == 2
    assert verify(tmp_path / "backup", *witness_flags(flaky))["exit"] == 0


def test_a_witness_that_shows_a_fork_late_raises_the_alarm_but_does_not_stop_ingest(tmp_path, flaky):
    writer = witnessed_writer(tmp_path, flaky)
    restore_behind(writer)
    flaky.down = True
    with Receiver(tmp_path, '[publish]\ninterval = "0.1s"\n' + flaky.config) as receiver:
        flaky.down = False
        eventually(lambda: receiver.metric(sample("conflict", flaky.name)) == 1)
        flaky.down = True
        assert receiver.post(request(action("still-recorded"))).status == 200
    with pytest.raises(WouldForkError, match="notes a conflict"):
        writer.open()


def test_a_newer_backup_ends_the_refusal(tmp_path, flaky):
    writer = witnessed_writer(tmp_path, flaky)
    writer.back_up()
    writer.write(3)
    writer.publish()
    shutil.copytree(writer.layout.journal, tmp_path / "newer")
    writer.restore()
    with pytest.raises(WouldForkError):
        writer.open()
    shutil.copytree(tmp_path / "newer", writer.layout.journal, dirs_exist_ok=True)
    assert writer.write() == 6
    assert "publishing" not in verify(writer.data)


def test_the_documented_way_to_go_on_after_a_restore(tmp_path, witness):
    build_store(tmp_path / "data", request(action("before-the-backup")))
    writer = witnessed_writer(tmp_path, witness, DIRECTORY)
    writer.back_up()
    writer.write(3)
    writer.publish()
    writer.restore()
    with pytest.raises(WouldForkError, match="After a restore"):
        writer.open()

    old_store, old_key = writer.data.rename(tmp_path / "data-1"), tmp_path / "journal-1.vkey"
    old_key.write_text(cli("keys", "public", "--data", old_store).stdout)
    assert verify(old_store, "--key", old_key)["result"] == "verified"
    loss = verify(old_store, "--key", old_key, "--checkpoint", writer.outside)
    assert loss["first_bad_sequence"] == 4 and "covers 7 records" in loss["problem"]

    writer.configure('[journal]\norigin = "audit.example/2"\n[publish]\ndirectory = "outside-2"\n', witness.config)
    writer.write()
    witness.trust(Verifier.parse(cli("keys", "public", "--current", "--data", writer.data).stdout))
    assert not writer.publish()
    verdict = verify(writer.data, *witness_flags(witness))
    assert (verdict["exit"], verdict["origin"]) == (0, "audit.example/2")

    bundle = tmp_path / "old.zip"
    assert cli("export", "--data", old_store, "--action", "before-the-backup", "-o", bundle).exit_code == 0
    assert verify(bundle, "--key", old_key, *witness_flags(witness))["witnesses"].startswith(
        "quorum met up to record 3"
    )


def test_after_a_key_rotation_a_witness_goes_on_once_it_has_the_new_key(tmp_path, witness):
    writer = witnessed_writer(tmp_path, witness, DIRECTORY)
    writer.order(RotateKey())
    [(name, error)] = writer.publish().items()
    assert name == witness.name and "sealspan keys public --current" in str(error)
    assert verify(writer.data, *witness_flags(witness))["witnesses"].startswith("quorum met up to record 1,")

    writer.write()
    witness.trust(writer.journal.history.key)
    assert not writer.publish()
    assert verify(writer.data, *witness_flags(witness))["witnesses"].startswith("quorum met up to record 3,")


def test_publishing_goes_on_across_pruning(tmp_path, witness):
    writer = witnessed_writer(tmp_path, witness, PRUNING, DIRECTORY)
    writer.write(300)
    writer.write(500)
    assert not writer.publish()
    writer.order(ApplyRetention())
    assert writer.journal.first_seq >= 512
    size = writer.write()
    assert not writer.publish()
    assert f"up to record {size - 1}," in verify(writer.data, *witness_flags(witness))["witnesses"]


@pytest.mark.parametrize("seen", [4, 7, 256, 301])
def test_destinations_that_were_down_during_pruning_catch_up(tmp_path, flaky, seen):
    writer = witnessed_writer(tmp_path, flaky, PRUNING, DIRECTORY)
    assert writer.write(seen - 2) == seen
    writer.publish()
    flaky.down = True
    for count in (300, 700, 300):
        writer.write(count)
        writer.order(ApplyRetention())
    assert writer.journal.first_seq >= 1024
    assert verify(writer.data)["exit"] == 0

    flaky.down = False
    assert not writer.publish()
    assert load_checkpoint(writer.outside).size == writer.journal.size
    assert f"up to record {writer.journal.size - 1}," in verify(writer.data, *witness_flags(flaky))["witnesses"]


@pytest.mark.parametrize(
    ("url", "key", "complaint"),
    [
        ("witness.example", None, r"publish.witnesses\[0\]: url must begin with https://"),
        ("https://witness.example:99999", None, r"publish.witnesses\[0\]: Port out of range"),
        ("http://[", None, r"publish.witnesses\[0\]"),
        ("https://witness.example", "witness.example", "not a key"),
        ("https://witness.example", Signer.generate("log").verifier, "is a log's key"),
    ],
)
def test_a_bad_witness_is_named_in_the_config_error(tmp_path, flaky, url, key, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Writer(tmp_path, f'[[publish.witnesses]]\nurl = "{url}"\nkey = "{key or flaky.key}"\n')


def test_one_witness_cannot_be_configured_twice(tmp_path, flaky):
    with pytest.raises(ConfigError, match="given twice"):
        Writer(tmp_path, flaky.config, flaky.config)
