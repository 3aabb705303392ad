import json
import shutil
import struct
import zipfile

import pytest

from sealspan.errors import SealspanError
from sealspan.evidence.bundle.proof import prove
from sealspan.evidence.bundle.verify import verify_bundle
from sealspan.evidence.store_check import verify_store
from sealspan.evidence.trust import Trust, load_verifiers
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import Draft, without_body
from sealspan.layout import Layout
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import Erase, Targets
from tests.evidence.make_vectors import VECTORS
from tests.evidence.support import export, key_file, members_of, verify, with_new_sums, zipped
from tests.support.otlp import action, build_store, open_store, request, send, span
from tests.support.receiver import cli

RECORDS, PROOF, SPANS = (f"journal-1/{name}" for name in ("records.jsonl", "records.proof", "spans.jsonl"))
LONG_AGO, FAR_AHEAD = (f"{year}-01-01T00:00:00.000000000Z" for year in (2001, 2999))


@pytest.fixture(scope="module")
def run(release, tmp_path_factory):
    return export(release, tmp_path_factory.mktemp("bundles") / "run.zip", "--run", "release")


@pytest.fixture(scope="module")
def whole(release, run):
    return export(release, run.with_name("whole.zip"), "--all")


def passes(path, members, trust):
    try:
        return verify_bundle(zipped(path, members), trust).result == "verified"
    except SealspanError:
        return False


def with_lines(release, bundle, lines):
    """The bundle with these lines of the journal, by number, and a true proof of them."""
    journal = JournalReader(release / "journal")
    proof = b"".join(prove(lines, journal.size, journal.subtree))
    return with_new_sums(members_of(bundle) | {RECORDS: b"".join(lines.values()), PROOF: proof})


def lines_of(release, but=()):
    return {seq: line for seq, line in enumerate(JournalReader(release / "journal").lines()) if seq not in but}


def seq_of(release, text):
    return next(seq for seq, line in lines_of(release).items() if text in line)


def test_a_selection_verifies_with_the_first_key_and_claims_no_more(run, key):
    verdict = verify(run, "--key", key)
    assert list(verdict)[:5] == ["records_checked", "first_sequence", "last_sequence", "chain", "signature"]
    assert (verdict["exit"], verdict["chain"], verdict["signature"]) == (0, "valid", "valid")
    assert "omissions cannot be detected" in verdict["completeness"]
    assert "revocation" in verdict["not_excluded"] and "key rotation" in verdict["not_excluded"]
    assert verdict["approvals"] == "3 signed decisions valid, 1 sends matched"
    assert verdict["spans"] == "4 proven by 2 seals; in the same traces, 2 more are withheld and 1 were erased"


def test_a_bundle_does_not_vouch_for_itself(run):
    assert (verify(run)["exit"], "--key" in verify(run)["error"]) == (2, True)
    verdict = verify(run, "--key", VECTORS / "journal.vkey")  # The same origin, but another journal's key.
    assert (verdict["exit"], verdict["signature"]) == (1, "unknown key")


def test_a_key_file_may_hold_several_keys_however_it_was_saved(run, key, tmp_path):
    keys = tmp_path / "keys.txt"
    keys.write_text(f"\ufeff# shards\n{(VECTORS / 'pruned.vkey').read_text()}\n  {key.read_text()}", newline="\r\n")
    verdict = verify(run, "--key", keys)
    assert (verdict["exit"], verdict["journals_absent"]) == (0, "example.com/pruned")
    keys.write_text(f"{key.read_text()}not a key\n")
    assert "line 2" in verify(run, "--key", keys)["error"]


def test_every_byte_of_a_journal_matters(tmp_path):
    with open_store(data := tmp_path / "data") as store:
        send(store, action("kept"), action("erased"))
        carry_out(store, Erase(Targets(actions=("erased",)), "security", "a leak"))
    trust = Trust(tuple(load_verifiers(key_file(data))))
    for path in (data / "journal/checkpoint", *data.glob("journal/*.jsonl")):
        content = path.read_bytes()
        for place in range(len(content)):
            path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
            assert verify_store(Layout(data), trust)[0].failure, (path.name, place)
        path.write_bytes(content)
    assert verify_store(Layout(data), trust)[0].result == "verified"


def test_every_byte_of_every_member_matters(tmp_path):
    others = (span(trace=trace) for trace in (2, 3))
    data = build_store(tmp_path / "data", request(span(), action("a"), action("b", trace=4), *others))
    members = members_of(export(data, tmp_path / "small.zip", "--action", "a"))
    trust, path = Trust(tuple(load_verifiers(key_file(data)))), tmp_path / "changed.zip"
    assert passes(path, members, trust)
    for name, content in members.items():
        assert content, name
        for place in range(len(content)):
            changed = members | {name: content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]}
            # The exporter's description is not evidence, so only the sums guard it.
            forged = with_new_sums(changed) if name.startswith("journal-1/") else changed
            assert not passes(path, forged, trust), (name, place)


@pytest.mark.parametrize(("vector", "key_name"), [("range.zip", "journal.vkey"), ("pruned.zip", "pruned.vkey")])
def test_each_member_changed_cut_extended_or_removed(tmp_path, vector, key_name):
    members, path = members_of(VECTORS / vector), tmp_path / "changed.zip"
    trust = Trust(tuple(load_verifiers(VECTORS / key_name)))
    for name, content in members.items():
        lines = content.splitlines(keepends=True)
        edits = [content + b"\n", content + b"0" * 64 + b"\n", content * 2, content[:-1], b""]
        edits += [content.replace(b"\n", b"\r\n"), b"".join(reversed(lines))]
        edits += [b"".join(lines[:place] + lines[place + 1 :]) for place in range(len(lines))]
        edits += [content[:place] + b"\xff" + content[place + 1 :] for place in range(0, len(content), 199)]
        variants = [members | {name: edit} for edit in edits if edit != content]
        for variant in [*variants, {other: members[other] for other in members if other != name}]:
            assert not passes(path, variant, trust), name
            assert not name.startswith("journal-1/") or not passes(path, with_new_sums(variant), trust), name


@pytest.mark.parametrize("name", ["notes.txt", "journal-1/", "journal-2/checkpoint", "../escape", "journal-1/start"])
def test_an_extra_member_fails(run, key, tmp_path, name):
    extended = members_of(run) | {name: b""}
    for members in (extended, with_new_sums(extended)):
        assert verify(zipped(tmp_path / "extra.zip", members), "--key", key)["exit"] == 1


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_repeated_member_fails_even_if_equal(run, key, tmp_path):
    with zipfile.ZipFile(copy := shutil.copy(run, tmp_path), "a") as archive:
        archive.writestr(RECORDS, members_of(run)[RECORDS])
    assert "more than once" in verify(copy, "--key", key)["problem"]


def test_the_first_bad_record_is_named(release, whole, key, tmp_path):
    members = members_of(whole)
    changed = members | {RECORDS: members[RECORDS].replace(b'"http_status":200', b'"http_status":500')}
    verdict = verify(zipped(tmp_path / "changed.zip", changed), "--key", key, "--report", tmp_path / "report.html")
    assert (verdict["exit"], verdict["chain"]) == (1, "broken")
    assert verdict["first_bad_sequence"] == seq_of(release, b'"http_status":200')
    assert verdict["expected_previous_hash"] == verdict["observed_previous_hash"]
    assert not (tmp_path / "report.html").exists()


def test_no_record_can_be_left_out_of_a_range(release, whole, key, tmp_path):
    assert (
        verify(zipped(tmp_path / "same.zip", with_lines(release, whole, lines_of(release))), "--key", key)["exit"] == 0
    )
    for seq in lines_of(release):
        members = with_lines(release, whole, lines_of(release, but=[seq]))
        assert verify(zipped(tmp_path / "short.zip", members), "--key", key)["first_bad_sequence"] == seq


@pytest.mark.parametrize("change", [{"since": None}, {"until": None}, {"since": LONG_AGO}, {"until": FAR_AHEAD}])
def test_a_range_cannot_claim_more_time_than_it_holds(tmp_path, change):
    members = members_of(VECTORS / "range.zip")
    contents = json.loads(members["bundle.json"])
    contents["journals"][0]["range"] |= change
    forged = zipped(tmp_path / "forged.zip", with_new_sums(members | {"bundle.json": json.dumps(contents).encode()}))
    assert "does not reach" in verify(forged, "--key", VECTORS / "journal.vkey")["problem"]


@pytest.mark.parametrize("text", [b'"state":"sent"', b'"kind":"policy"', b'"kind":"approval_use"'])
def test_a_body_cannot_be_withheld_without_an_erasure(release, run, key, tmp_path, text):
    lines, seq = lines_of(release), seq_of(release, text)
    members = with_lines(release, run, lines | {seq: without_body(lines[seq])})
    assert verify(zipped(tmp_path / "stripped.zip", members), "--key", key)["first_bad_sequence"] == seq


@pytest.mark.parametrize("kind", [b"origin", b"key_rotation", b"policy", b"seal", b"erasure"])
def test_a_selection_needs_what_it_rests_on(release, run, key, tmp_path, kind):
    members = with_lines(release, run, lines_of(release, but=[seq_of(release, b'"kind":"%b"' % kind)]))
    assert verify(zipped(tmp_path / "short.zip", members), "--key", key)["exit"] == 1


def test_a_send_whose_approval_is_withheld_is_not_called_matched(release, run, key, tmp_path):
    members = with_lines(release, run, lines_of(release, but=[seq_of(release, b'"decision":"approved"')]))
    verdict = verify(zipped(tmp_path / "short.zip", members), "--key", key, "--report", tmp_path / "report.html")
    assert "0 sends matched, 1 unchecked" in verdict["approvals"]
    page = (tmp_path / "report.html").read_text()
    assert "could not be checked" in page and "matches the approval" not in page


def test_the_writers_key_cannot_stand_in_for_an_approver(release, key, tmp_path):
    data = shutil.copytree(release, tmp_path / "data")
    sent = json.loads(lines_of(release)[seq_of(release, b'"state":"sent"')])["body"]
    with open_store(data) as store:
        store.append_records([Draft("action", sent)])
    result = cli("export", "--data", data, "--run", "release", "-o", tmp_path / "run.zip")
    assert (result.exit_code, list(tmp_path.glob("run.*"))) == (1, [])
    assert "approval in record" in result.stderr


class TestOutsideCheckpoint:
    @pytest.fixture
    def history(self, tmp_path):
        """Checkpoints before, at and after the export, and one of a fork."""

        def grow(data, name):
            build_store(data, request(*(action(f"{name}-{n}", trace=n) for n in range(1, 6))))
            (tmp_path / name).write_text(cli("checkpoint", "--data", data).stdout)

        grow(data := tmp_path / "data", "first")
        grow(shutil.copytree(data, tmp_path / "forked"), "fork")
        grow(data, "before")
        grow(data, "at")
        export(data, tmp_path / "plain.zip", "--action", "at-2")
        export(data, tmp_path / "tied.zip", "--action", "at-2", "--checkpoint", tmp_path / "before")
        export(data, tmp_path / "range.zip", "--all")
        grow(data, "after")
        key = key_file(data)
        return lambda bundle, checkpoint: verify(tmp_path / bundle, "--key", key, "--checkpoint", tmp_path / checkpoint)

    def test_says_only_what_it_can_show(self, history, tmp_path):
        for bundle, checkpoint in [("plain.zip", "at"), ("tied.zip", "before"), ("range.zip", "first")]:
            assert history(bundle, checkpoint)["outside_checkpoint"].startswith("the same history")
        for bundle, checkpoint in [("plain.zip", "before"), ("plain.zip", "after"), ("range.zip", "after")]:
            assert (history(bundle, checkpoint)["exit"], history(bundle, checkpoint)["result"]) == (2, "INCONCLUSIVE")
        for bundle in ("tied.zip", "range.zip"):
            assert "history was rewritten" in history(bundle, "fork")["problem"]
        options = "--all", "-o", tmp_path / "forked.zip", "--checkpoint", tmp_path / "fork"
        assert cli("export", "--data", tmp_path / "data", *options).exit_code == 1


class TestMalformedArchives:
    @pytest.mark.parametrize("keep", [0, 3, 500, -30])
    def test_a_cut_file_is_refused(self, run, key, tmp_path, keep):
        (tmp_path / "cut.zip").write_bytes(run.read_bytes()[:keep])
        verdict = verify(tmp_path / "cut.zip", "--key", key)
        assert (verdict["exit"], "not a zip file" in verdict["error"]) == (2, True)

    def test_damage_to_the_container_never_crashes(self, run, key, tmp_path):
        content, trust, path = run.read_bytes(), Trust(tuple(load_verifiers(key))), tmp_path / "damaged.zip"
        for place in [*range(0, len(content), 41), *range(content.index(b"PK\x01\x02"), len(content), 2)]:
            path.write_bytes(content[:place] + bytes([content[place] ^ 0xFF]) + content[place + 1 :])
            try:
                verdict = verify_bundle(path, trust)
            except SealspanError:
                continue
            assert verdict.failure or members_of(path) == members_of(run)

    def test_a_bomb_is_refused_unread(self, run, key, tmp_path):
        bomb = zipped(tmp_path / "bomb.zip", members_of(run) | {SPANS: bytes(100 << 20)}, zipfile.ZIP_DEFLATED)
        assert "would expand to 100 MiB" in verify(bomb, "--key", key)["error"]
        content = bomb.read_bytes().replace(struct.pack("<I", 100 << 20), struct.pack("<I", 1000))
        bomb.write_bytes(content)
        assert "damaged" in verify(bomb, "--key", key)["problem"]

    def test_other_limits(self, run, key, tmp_path):
        def refusal(members, compression=zipfile.ZIP_DEFLATED):
            verdict = verify(zipped(tmp_path / "odd.zip", with_new_sums(members), compression), "--key", key)
            assert verdict["exit"] != 0
            return verdict.get("problem") or verdict["error"]

        members = members_of(run)
        assert "longer than" in refusal(members | {RECORDS: bytes(17 << 20)})
        assert "larger than 4 MiB" in refusal(members | {"bundle.json": b" " * (5 << 20)})
        assert "list of members" in refusal({f"{n:060000}": b"" for n in range(80)})
        assert "other than deflate" in refusal(members, zipfile.ZIP_BZIP2)
        assert "format version 2" in refusal(members | {"bundle.json": b'{"version": 2}'})
        assert "does not describe" in refusal(members | {"bundle.json": b'{"x":' + b"[" * 100_000})
