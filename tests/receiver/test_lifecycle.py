import os
import shutil
import time
from pathlib import Path
from unittest import mock

import pytest

from sealspan import times
from sealspan.config import Config
from sealspan.config.store import JournalConfig
from sealspan.journal import forensic, merkle
from sealspan.journal.chain import DamageError
from sealspan.journal.housekeeping import History
from sealspan.journal.note import Note, Signer
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import NO_PREVIOUS, Draft, format_line
from sealspan.lake.manifest import read_manifest
from sealspan_processors.canonical import canonical
from tests.support.otlp import action, build_store, open_store, request, send, span, span_hex, trace_hex
from tests.support.receiver import cli, eventually, query

LEAK = "plainly-a-passphrase"
WHO_AND_WHY = ["--by", "security", "--reason", "leaked in a path"]
LEAKY = request(
    span("tool", id=1),
    action("act_1", {"action.path_template": f"/login/{LEAK}"}, id=2, parent=1),
    action("act_2", id=3, parent=1),
)
SMALL_SEGMENTS = Config(journal=JournalConfig(segment_kib=1))


def verified(data, *options):
    result = cli("verify", data, "--lake", *options)
    assert result.exit_code == 0, result.output
    return result.stdout


def keep_outside(data, folder):
    (folder / "key").write_text(cli("keys", "public", "--data", data).stdout)
    (folder / "checkpoint").write_text(cli("checkpoint", "--data", data).stdout)
    return "--key", folder / "key", "--checkpoint", folder / "checkpoint"


@pytest.mark.parametrize("target", [("--record", 1), ("--action", "act_1"), ("--span", span_hex(2))])
def test_erasure_removes_every_copy_and_keeps_the_proofs(tmp_path, target):
    data = build_store(tmp_path / "data", LEAKY, *(request(span(trace=2)) for _ in range(9)))
    outside = keep_outside(data, tmp_path)
    assert cli("scan", "--data", data, LEAK).exit_code == 1
    assert cli("erase", "--data", data, *target, *WHO_AND_WHY).stdout.startswith("erased 1 record bodies and 1 spans")

    build_store(data, LEAKY, request(action("act_1", {"note": LEAK}, id=2)))  # Resent, also with other content.
    assert cli("scan", "--data", data, LEAK).exit_code == 0
    assert "erased: 1 bodies" in verified(data, *outside)
    neighbours = query(data, f"select span_id, seed from span_rows where trace_id = '{trace_hex(1)}' order by 1")
    assert neighbours == [{"span_id": span_hex(1), "seed": None}, {"span_id": span_hex(3), "seed": None}]
    [erasure] = query(data, "select body from records where kind = 'erasure'")
    assert (erasure["body"]["by"], erasure["body"]["reason"], erasure["body"]["records"]) == (
        "security",
        "leaked in a path",
        [1],
    )


def test_erasing_an_action_takes_the_stock_spans_of_its_request(tmp_path):
    def stock(path, **ids):
        return span("POST", {"http.request.method": "POST", "url.full": f"https://deploy.example{path}"}, kind=3, **ids)

    both_libraries = stock(f"/login/{LEAK}", id=3, parent=2), stock(f"/login/{LEAK}", id=4, parent=3)
    data = build_store(tmp_path, request(action("act_1", id=2), *both_libraries, stock("/other", id=5)))
    assert cli("erase", "--data", data, "--action", "act_1", *WHO_AND_WHY).stdout.startswith("erased 3 record bodies")
    assert cli("scan", "--data", data, LEAK).exit_code == 0
    assert query(data, "select span_id from spans") == [{"span_id": span_hex(5)}]
    assert "it may have been erased" in cli("why", "act_1", "--data", data).stderr


def test_a_second_erasure_in_one_trace_keeps_its_seal(tmp_path):
    data = build_store(tmp_path / "data", LEAKY)
    for target in (("--span", span_hex(2)), ("--span", span_hex(1)), ("--trace", trace_hex(1))):
        assert cli("erase", "--data", data, *target, *WHO_AND_WHY).exit_code == 0
        verified(data)
    assert query(data, "from spans") == []


def test_erasing_twice_or_a_record_without_ids_takes_nothing_else(tmp_path):
    with open_store(tmp_path) as store:
        store.append_records([Draft("approval", {"trace_id": trace_hex(1)})] * 2 + [Draft("action", {})] * 2)
    for seq in (1, 1, 3, 3):
        assert cli("erase", "--data", tmp_path, "--record", seq, *WHO_AND_WHY).exit_code == 0
    assert query(tmp_path, "select seq from records where erased order by 1") == [{"seq": 1}, {"seq": 3}]
    assert len(query(tmp_path, "from records where kind = 'erasure'")) == 2


ERASED_TARGETS = [("--action", "act_1"), ("--span", span_hex(2)), ("--trace", trace_hex(1)), ("--record", 1)]


@pytest.mark.parametrize("first", ERASED_TARGETS)
def test_erasing_what_is_already_erased_succeeds_and_says_so(tmp_path, first):
    data = build_store(tmp_path / "data", request(action("act_1", id=2)))
    assert cli("erase", "--data", data, *first, *WHO_AND_WHY).exit_code == 0
    for again in ERASED_TARGETS:
        for options in ([], ["--dry-run"]):
            result = cli("erase", "--data", data, *again, *options, *WHO_AND_WHY)
            assert (result.exit_code, result.stdout) == (0, f"{again[0][2:]} {again[1]} is already erased\n")
    assert len(query(data, "from records where kind = 'erasure'")) == 1
    assert cli("scan", "--data", data, "act_1").exit_code == 0
    assert cli("erase", "--data", data, "--action", "act_9", *WHO_AND_WHY).exit_code == 2


def test_a_rerun_erases_what_is_new_and_names_the_rest(receiver):
    receiver.export(LEAKY)
    assert receiver.run("erase", "--action", "act_1", *WHO_AND_WHY).exit_code == 0
    already, done = receiver.run("erase", "--action", "act_1", "--action", "act_2", *WHO_AND_WHY).stdout.splitlines()
    assert (already, done[:22]) == ("action act_1 is already erased", "erased 1 record bodies")
    receiver.export(request(action("act_1", id=9)))  # A later attempt.
    assert receiver.run("erase", "--action", "act_1", *WHO_AND_WHY).stdout.startswith("erased 1 record bodies")


def test_a_trace_that_only_records_had_is_known_to_be_erased(tmp_path):
    with open_store(tmp_path) as store:
        store.append_records([Draft("approval", {"trace_id": trace_hex(1)})])
    for expected in ("erased 1 record bodies", f"trace {trace_hex(1)} is already erased"):
        assert cli("erase", "--data", tmp_path, "--trace", trace_hex(1), *WHO_AND_WHY).stdout.startswith(expected)


def test_erasure_reaches_forensic_copies_and_masks_the_reason(tmp_path):
    erased, kept = (f"act_{n:032x}" for n in (1, 2))
    data = build_store(tmp_path / "data", request(action(erased), action(kept)))
    (data / "forensic").mkdir()
    for action_id in (erased, kept):
        (data / "forensic" / f"{action_id}.until-{int(time.time()) + 999}.json").write_text("{}")
    cli("erase", "--data", data, "--record", 1, "--by", "security", "--reason", f"held password={LEAK}")
    assert [file.action_id for file in forensic.list_files(data / "forensic")] == [kept]
    assert cli("scan", "--data", data, LEAK).exit_code == 0


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (("--record", 0), "cannot be erased"),
        (("--record", 99), "no record 99"),
        (("--action", "act_9"), "nothing in the store has the action id act_9"),
        (("--span", span_hex(1)), "in 2 traces"),
    ],
)
def test_a_wrong_target_erases_nothing(tmp_path, target, cause):
    data = build_store(tmp_path / "data", LEAKY, request(span(trace=2, id=1)))
    result = cli("erase", "--data", data, "--record", 1, *target, *WHO_AND_WHY)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.output
    assert cli("erase", "--data", data, "--record", 1, "--dry-run", *WHO_AND_WHY).stdout.startswith("record 1\nspan ")
    assert query(data, "from records where erased or kind = 'erasure'") == []


def test_orders_reach_a_running_receiver(receiver, tmp_path):
    receiver.export(LEAKY)
    outside = keep_outside(receiver.data, tmp_path)
    assert receiver.run("erase", "--action", "act_9", *WHO_AND_WHY).exit_code == 2
    for order in (["erase", "--action", "act_1", *WHO_AND_WHY], ["keys", "rotate"], ["rebuild"], ["prune"]):
        result = receiver.run(*order)
        assert result.exit_code == 0, result.output
        receiver.export(LEAKY)
        receiver.export(request(action("act_later")))
    assert receiver.run("scan", LEAK).exit_code == 0
    verified(receiver.data, *outside)


def test_an_order_without_the_key_is_not_carried_out(receiver):
    name = receiver.run("keys", "public").stdout.partition("+")[0]
    text = 'sealspan order v1\n{"name":"x","expires":1e12,"order":{"type":"RotateKey"}}\n'
    (receiver.data / "orders").mkdir()
    (receiver.data / "orders/x.tmp").write_text(str(Note.sign(text, Signer.generate(name))))
    (receiver.data / "orders/x.tmp").rename(receiver.data / "orders/x.order")
    eventually((receiver.data / "orders/x.answer").exists)
    assert "not signed by" in (receiver.data / "orders/x.answer").read_text()
    assert len(JournalReader(receiver.data / "journal").history.keys) == 1


def test_the_first_key_verifies_across_rotations_and_the_old_one_signs_no_more(tmp_path):
    data = build_store(tmp_path / "data", LEAKY)
    outside, old_key = keep_outside(data, tmp_path), (data / "keys/signing.key").read_text()
    for _ in range(2):
        assert cli("keys", "rotate", "--data", data).exit_code == 0
        build_store(data, request(action("act_later")))
    verified(data, *outside)
    assert cli("keys", "public", "--current", "--data", data).stdout != (tmp_path / "key").read_text()

    checkpoint = JournalReader(data / "journal").checkpoint
    (data / "journal/checkpoint").write_text(str(Note.sign(checkpoint.note.text, Signer.parse(old_key))))
    assert cli("verify", data, *outside).exit_code == 1


def add_days_ago(data, days, trace):
    with (
        mock.patch.object(times, "now", lambda: (int(time.time()) - days * 86400) * 10**9),
        open_store(data, SMALL_SEGMENTS) as store,
    ):
        send(store, *(action(f"act_{trace}_{n}", trace=trace) for n in range(300)))


@pytest.fixture
def aged(tmp_path):
    data = tmp_path / "data"
    add_days_ago(data, 30, 1)
    with mock.patch.object(times, "now", lambda: (int(time.time()) - 30 * 86400) * 10**9):
        cli("keys", "rotate", "--data", data)
        cli("erase", "--data", data, "--action", "act_1_5", *WHO_AND_WHY)
    add_days_ago(data, 20, 2)
    add_days_ago(data, 10, 3)
    add_days_ago(data, 0, 4)
    return data


def prune(data, settings):
    (data.parent / "sealspan.toml").write_text(f"[retention]\n{settings}")
    result = cli("prune", "--data", data, "--config", data.parent / "sealspan.toml")
    assert result.exit_code == 0, result.output
    return {row["trace_id"][-1] for row in query(data, "select distinct trace_id from spans")}


def test_by_default_everything_is_kept(aged):
    assert prune(aged, "") == set("1234")
    assert JournalReader(aged / "journal").first_seq == 0


def test_the_lake_can_be_pruned_alone(aged):
    assert prune(aged, 'lake = "15d"') == set("34")
    assert "first_sequence: 0\n" in verified(aged)


def test_after_pruning_the_first_key_and_proofs_still_hold(aged, tmp_path):
    outside = keep_outside(aged, tmp_path)
    for days, first_seq, traces in ((25, 256, "234"), (15, 512, "34")):
        assert prune(aged, f'journal = "{days}d"\nlake = "{days}d"') == set(traces)
        assert f"first_sequence: {first_seq}\n" in verified(aged, *outside)
        assert query(aged, "select min(seq) seq from records") == [{"seq": first_seq}]
    build_store(aged, request(action("act_later")))
    verified(aged, *outside)
    journal = JournalReader(aged / "journal")
    assert len(journal.history.erased_ids) == 1
    for record in list(journal.records())[::37]:
        proof = journal.prove_inclusion(record.seq)
        merkle.check_inclusion(bytes.fromhex(record.hash), record.seq, journal.size, proof, journal.checkpoint.root)


def test_an_erasure_is_remembered_after_pruning_and_in_a_backup(aged, tmp_path):
    [seq] = JournalReader(aged / "journal").history.erased_records
    prune(aged, 'journal = "25d"\nlake = "25d"')
    assert cli("backup", "--data", aged, tmp_path / "copy").exit_code == 0
    result = cli("erase", "--data", tmp_path / "copy", "--action", "act_1_5", "--record", seq, *WHO_AND_WHY)
    assert result.stdout == f"record {seq} is already erased\naction act_1_5 is already erased\n"


@pytest.mark.parametrize("name", [f"{256:016d}.jsonl", "start"])
def test_deleting_by_hand_after_pruning_fails(aged, name):
    prune(aged, 'journal = "25d"\nlake = "25d"')
    (aged / "journal" / name).unlink()
    assert cli("verify", aged).exit_code == 1


def test_rebuild_restores_the_lakes_copy_of_the_journal(tmp_path):
    data = build_store(tmp_path / "data", LEAKY)
    before = query(data, "from records order by seq")
    for path in data.glob("lake/records/*/*.parquet"):
        path.unlink()
    assert cli("verify", data, "--lake").exit_code == 1
    assert cli("rebuild", "--data", data).exit_code == 0
    assert query(data, "from records order by seq") == before
    verified(data)

    shutil.rmtree(data / "lake")
    assert cli("rebuild", "--data", data).exit_code == 0
    assert query(data, "from records order by seq") == before
    build_store(data, request(span()))
    assert [row["flush"] for row in query(data, "select body.flush from records where kind = 'seal' order by seq")] == [
        1,
        2,
    ]


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: os.truncate(file, 100)])
def test_a_lost_file_of_spans_is_named_and_can_be_given_up(tmp_path, harm):
    data = build_store(tmp_path / "data", LEAKY, request(action("act_3", trace=2)))
    lost, whole = (file.path for file in read_manifest(data / "lake").of("spans"))
    harm(data / "lake" / lost)

    backup, listing = cli("backup", "--data", data, tmp_path / "copy"), cli("actions", "--data", data)
    assert (backup.exit_code, listing.exit_code, list(tmp_path.glob("copy*"))) == (1, 2, [])
    assert all(f"`sealspan rebuild --give-up {lost}`" in result.stderr for result in (backup, listing))
    assert "can be read, so it stays" in cli("rebuild", "--data", data, "--give-up", whole).stderr
    assert "lists no file" in cli("rebuild", "--data", data, "--give-up", "other.parquet").stderr

    assert cli("rebuild", "--data", data, "--give-up", data / "lake" / lost).stdout.startswith("gave up the 3 rows")
    assert query(data, "select count(*) n from actions") == [{"n": 3}]
    assert cli("erase", "--data", data, "--action", "act_1", *WHO_AND_WHY).exit_code == 0
    assert cli("backup", "--data", data, tmp_path / "copy").exit_code == 0
    assert "3 removed" in cli("verify", data, "--lake").stdout


def test_a_missing_lake_points_to_rebuild(tmp_path):
    shutil.rmtree(build_store(tmp_path, LEAKY) / "lake")
    assert "sealspan rebuild" in cli("actions", "--data", tmp_path).stderr
    assert cli("rebuild", "--data", tmp_path).exit_code == 0
    assert query(tmp_path, "select count(*) n from actions") == [{"n": 2}]


def test_a_published_rotation_cannot_be_put_behind_a_forgers_key(tmp_path):
    data = build_store(tmp_path / "data")
    cli("keys", "rotate", "--data", data)
    genuine = list(JournalReader(data / "journal").records())[-1]
    forger = Signer.generate(genuine.body["key"].partition("+")[0])
    statement = Note.parse(genuine.body["statement"])
    countersigned = Note(statement.text, (*Note.sign(statement.text, forger).signatures, *statement.signatures))

    def line(seq, prev, kind, body):
        return format_line(seq, prev.encode(), kind, genuine.received_at.encode(), canonical(body), b"0" * 32)[0]

    history = History()
    history.add(line(0, NO_PREVIOUS, b"origin", {"origin": forger.verifier.name, "key": str(forger.verifier)}))
    with pytest.raises(DamageError, match="another key"):
        history.add(line(10**9, genuine.prev, b"key_rotation", genuine.body | {"statement": str(countersigned)}))
