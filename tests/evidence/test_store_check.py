import json
import shutil
from hashlib import sha256

import pytest

from sealspan.config import Config
from sealspan.config.store import JournalConfig
from sealspan.errors import SealspanError
from sealspan.evidence import store_check
from sealspan.journal import keys
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.merkle import root_of
from sealspan.journal.record import NO_PREVIOUS, format_line, parse_line, without_body
from tests.evidence.make_vectors import pruned_store
from tests.support.otlp import action, build_store, open_store, request, send
from tests.support.receiver import cli

SMALL_SEGMENTS = Config(journal=JournalConfig(segment_kib=1))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Record 0, four batches of 200 actions with a seal after each: 805 records in four segments."""
    batches = [request(*(action(f"act_{batch}_{n}") for n in range(200))) for batch in range(4)]
    return build_store(tmp_path_factory.mktemp("original") / "data", *batches, config=SMALL_SEGMENTS)


@pytest.fixture
def store(original, tmp_path):
    (tmp_path / "key").write_text(cli("keys", "public", "--data", original).stdout)
    (tmp_path / "checkpoint").write_text(cli("checkpoint", "--data", original).stdout)
    return shutil.copytree(original, tmp_path / "data")


def verify(store, *options):
    result = cli("verify", store, *options)
    return result.exit_code, dict(line.split(": ", 1) for line in result.stdout.splitlines())


def lines_of(store):
    return [
        line + b"\n" for path in sorted(store.glob("journal/*.jsonl")) for line in path.read_bytes().split(b"\n")[:-1]
    ]


def edit_segment(store, first_seq, change):
    path = store / "journal" / f"{first_seq:016d}.jsonl"
    lines = [line + b"\n" for line in path.read_bytes().split(b"\n")[:-1]]
    change(lines)
    path.write_bytes(b"".join(lines))


def rechained(lines):
    """The same bodies under fresh, consistent hashes."""
    previous, result = NO_PREVIOUS, []
    for seq, line in enumerate(lines):
        stored = json.loads(line)
        body = line[len(b'{"body":') : line.rindex(b',"envelope"')]
        fields = previous, stored["envelope"]["kind"], stored["envelope"]["received_at"]
        new, leaf = format_line(seq, *(field.encode() for field in fields), body, stored["salt"].encode())
        previous = leaf.hex()
        result.append(new)
    return result


def rewrite(store, lines, *, sign):
    for path in store.glob("journal/*.jsonl"):
        path.unlink()
    (store / "journal" / f"{0:016d}.jsonl").write_bytes(b"".join(lines))
    if sign:
        root = root_of([bytes.fromhex(parse_line(line).hash) for line in lines])
        signed = Checkpoint.sign(len(lines), root, keys.load_signer(store / "keys/signing.key"))
        (store / "journal/checkpoint").write_text(str(signed))


def test_a_sound_journal_verifies_and_is_not_written_to(store):
    before = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    result = cli("verify", "--data", store)
    assert result.exit_code == 0
    assert result.stdout.startswith(
        "records_checked: 805\nfirst_sequence: 0\nlast_sequence: 804\nchain: valid\nsignature: valid\n"
    )
    assert "from the journal itself" in result.stdout
    assert "completeness: not checked" in result.stdout
    assert len(list(store.glob("journal/*.jsonl"))) == 4
    assert {path: path.stat().st_mtime_ns for path in store.rglob("*")} == before


def _replace(at, old, new):
    return lambda lines: lines.__setitem__(at, lines[at].replace(old, new))


HARMS = {
    "edited body": (_replace(10, b"deploy.example", b"deploy.exampl3"), 10),
    "edited envelope": (_replace(10, b'"kind":"action"', b'"kind":"approval"'), 10),
    "edited first line": (_replace(0, b"deploy.example", b"deploy.exampl3"), 0),
    "removed": (lambda lines: lines.pop(10), 10),
    "removed first line": (lambda lines: lines.pop(0), 0),
    "removed last line": (lambda lines: lines.pop(), 255),
    "inserted": (lambda lines: lines.insert(10, lines[3]), 10),
    "inserted at the end": (lambda lines: lines.append(lines[3]), 256),
    "reordered": (lambda lines: lines.insert(10, lines.pop(11)), 10),
    "blank line": (lambda lines: lines.insert(10, b"\n"), 10),
    "body taken out": (lambda lines: lines.__setitem__(10, without_body(lines[10])), 10),
    "emptied": (list.clear, 0),
}


@pytest.mark.parametrize("harm", HARMS)
def test_the_first_bad_record_is_named_and_the_writer_will_not_start(store, harm):
    change, position = HARMS[harm]
    edit_segment(store, 256, change)
    code, verdict = verify(store)
    assert (code, verdict["chain"], verdict["first_bad_sequence"]) == (1, "broken", str(256 + position))
    assert verdict["signature"] == "not checked"
    with pytest.raises(SealspanError, match=f"damaged.*record {256 + position}"):
        open_store(store)


def test_expected_and_observed_predecessors_are_shown(store):
    hashes = [parse_line(line).hash for line in lines_of(store)]
    edit_segment(store, 0, lambda lines: lines.pop(10))
    _, verdict = verify(store)
    assert (verdict["expected_previous_hash"], verdict["observed_previous_hash"]) == (hashes[9], hashes[10])
    assert verdict["records_checked"] == "10"


@pytest.mark.parametrize("first_seq", [0, 256, 768])
def test_a_deleted_segment_is_named(store, first_seq):
    (store / "journal" / f"{first_seq:016d}.jsonl").unlink()
    code, verdict = verify(store)
    assert (code, verdict["first_bad_sequence"]) == (1, str(first_seq))


def test_segments_checked_in_parallel_give_the_same_verdicts(store, monkeypatch):
    monkeypatch.setattr(store_check, "_PARALLEL_FROM_RECORDS", 0)
    assert verify(store)[1]["records_checked"] == "805"
    edit_segment(store, 512, lambda lines: lines.pop(5))
    edit_segment(store, 256, lambda lines: lines.pop(9))
    assert verify(store)[1]["first_bad_sequence"] == "265"


def test_a_rewrite_without_the_key_fails(store):
    rewrite(store, rechained([line.replace(b"act_1_7", b"act_1_x") for line in lines_of(store)]), sign=False)
    code, verdict = verify(store)
    assert (code, verdict["chain"]) == (1, "broken")
    assert "rewritten" in verdict["problem"]


@pytest.mark.parametrize("harm", ["rewritten", "cut short"])
def test_the_key_holder_is_caught_only_by_an_outside_checkpoint(store, tmp_path, harm):
    lines = lines_of(store)
    changed = (
        rechained([line.replace(b"act_1_7", b"act_1_x") for line in lines]) if harm == "rewritten" else lines[:700]
    )
    rewrite(store, changed, sign=True)
    assert verify(store, "--key", tmp_path / "key")[0] == 0
    code, verdict = verify(store, "--key", tmp_path / "key", "--checkpoint", tmp_path / "checkpoint")
    assert code == 1
    assert harm in verdict["problem"]


def test_a_grown_journal_extends_an_older_checkpoint_as_an_editor_saved_it(store, tmp_path):
    build_store(store, request(*(action(f"later_{n}") for n in range(300))), config=SMALL_SEGMENTS)
    for path in (tmp_path / "key", tmp_path / "checkpoint"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n") + b"\r\n")
    code, verdict = verify(store, "--key", tmp_path / "key", "--checkpoint", tmp_path / "checkpoint")
    assert (code, verdict["completeness"]) == (0, "checked against an outside checkpoint, up to record 804")


def test_another_stores_key_or_checkpoint_fails(store, tmp_path):
    other = build_store(tmp_path / "other", request(action("act_1")))
    code, verdict = verify(other, "--key", tmp_path / "key")
    assert (code, verdict["chain"], verdict["signature"]) == (1, "valid", "unknown key")
    code, verdict = verify(other, "--checkpoint", tmp_path / "checkpoint")
    assert (code, "another journal" in verdict["problem"]) == (1, True)


@pytest.mark.parametrize("pattern", ["journal/checkpoint", "journal/*.jsonl", "journal"])
def test_a_missing_or_empty_journal_fails_and_is_not_begun_anew(store, pattern):
    for path in store.glob(pattern):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert verify(store)[0] == 1
    with pytest.raises(SealspanError, match="missing"):
        open_store(store)


@pytest.mark.parametrize("torn", [True, False])
def test_an_unsigned_tail_is_reported_then_set_aside_and_never_signed(store, torn):
    lines = lines_of(store)
    tail = rechained([*lines, lines[5].replace(b"act_0_4", b"planted")])[-1][: 100 if torn else None]
    edit_segment(store, 768, lambda segment: segment.append(tail))
    code, verdict = verify(store)
    assert (code, verdict["records_checked"]) == (0, "805")
    assert verdict["unsigned_tail"].startswith(f"{len(tail)} bytes")

    with open_store(store) as reopened:
        send(reopened, action("act_next"))
    recovery = parse_line(lines_of(store)[805])
    assert (recovery.kind, recovery.body["sha256"]) == ("recovery", sha256(tail).hexdigest())
    assert (store / "journal/set-aside" / recovery.body["file"]).read_bytes() == tail
    assert b"planted" not in b"".join(lines_of(store))
    assert verify(store)[0] == 0


def test_a_copy_of_a_record_at_the_end_is_damage(store):
    edit_segment(store, 768, lambda lines: lines.append(lines[-1]))
    code, verdict = verify(store)
    assert (code, verdict["first_bad_sequence"]) == (1, "805")


def test_a_checkpoint_from_the_pruned_part_is_no_alarm_and_no_proof(tmp_path):
    data = pruned_store(tmp_path / "data")
    signer = keys.load_signer(data / "keys" / "signing.key")
    (old := tmp_path / "old").write_text(str(Checkpoint.sign(100, bytes(32), signer)))
    result = cli("verify", data, "--checkpoint", old)
    assert (result.exit_code, "result: INCONCLUSIVE" in result.stdout) == (2, True)
