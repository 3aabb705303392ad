"""`sealspan verify` with witnesses, on stores and bundles."""

import shutil
from contextlib import ExitStack

import pytest

from sealspan.evidence.outside import OutsideTrust, check_store_outside
from sealspan.evidence.verdict import Verdict
from sealspan.journal.note import Note, Signer
from sealspan.journal.witness.policy import Quorum
from tests.support.otlp import action, build_store, request
from tests.support.outsiders import SmallWitness
from tests.support.publishing import Writer, verify, witness_flags
from tests.support.receiver import cli


@pytest.fixture
def witnesses(tmp_path):
    with ExitStack() as running:
        yield [running.enter_context(SmallWitness(tmp_path, f"{name}.example")) for name in "abc"]


@pytest.fixture
def writer(tmp_path, witnesses):
    """Seven records. The first witness has seen 3 of them, the second 5, the third none."""
    writer = Writer(tmp_path, *(witness.config for witness in witnesses))
    for number in range(3):
        build_store(writer.data, request(action(f"deploy-{number}", trace=number + 1)))
        if not number:
            writer.back_up()
        if number < 2:
            witnesses[number].trust(writer.journal.history.key)
            writer.publish()
            witnesses[number].down = True
    (tmp_path / "journal.vkey").write_text(str(writer.journal.history.key))
    return writer


@pytest.fixture(params=["store", "bundle"])
def target(request, writer):
    path = writer.data
    if request.param == "bundle":
        path = writer.folder / "bundle.zip"
        assert cli("export", "--data", writer.data, "--since", "1h", "-o", path).exit_code == 0
    return path, "--key", writer.folder / "journal.vkey"


def cosigned_path(writer, witness):
    return writer.layout.witnessed / f"witness-{witness.key.key_id.hex()}.checkpoint"


def test_the_verdict_says_how_far_a_quorum_reaches(target, witnesses):
    for needed, last in ((1, 4), (2, 2)):
        verdict = verify(*target, *witness_flags(*witnesses), "--quorum", needed)
        assert verdict["exit"] == 0
        assert verdict["witnesses"].startswith(f"quorum met up to record {last}, as of 20")
        assert f"the {6 - last} newer records rest on the writer's key alone" in verdict["witnesses"]
    assert verdict["witness_2"].startswith("b.example, up to record 4, at 20")
    assert verdict["witness_3"] == "c.example, has cosigned nothing of this history"

    verdict = verify(*target, *witness_flags(*witnesses))
    assert (verdict["exit"], verdict["witnesses"], verdict["chain"]) == (1, "quorum not met", "valid")
    assert verify(*target)["witnesses"].startswith("not checked")


def test_a_bundle_says_when_the_witnesses_end_before_its_actions(writer, witnesses):
    def verdict_on(name, *selection):
        bundle = writer.folder / name
        assert cli("export", "--data", writer.data, *selection, "-o", bundle).exit_code == 0
        return cli("verify", bundle, "--key", writer.folder / "journal.vkey", *witness_flags(witnesses[1]))

    covered, late = (verdict_on(f"{number}.zip", "--action", f"deploy-{number}") for number in (1, 2))
    assert (covered.exit_code, "this bundle's actions" in covered.stdout) == (0, False)
    assert (late.exit_code, "cover none of this bundle's actions, which begin at record 5" in late.stdout) == (2, True)
    mixed = verdict_on("all.zip", "--all")
    assert (mixed.exit_code, "this bundle's actions go on to record 5" in mixed.stdout) == (0, True)


def test_a_policy_file_names_the_log_and_the_quorum(target, writer, witnesses):
    policy = writer.folder / "policy"
    rules = "".join(f"witness {w.key.name} {w.key}\n" for w in witnesses) + "group g 2 a.example b.example c.example\n"
    policy.write_text(f"\ufefflog {writer.journal.history.key}\n{rules}quorum g\n", newline="\r\n")
    assert verify(*target, "--witness-policy", policy)["witnesses"].startswith("quorum met up to record 2,")
    policy.write_text(f"log {Signer.generate('other').verifier}\n{rules}quorum g\n")
    assert "is a log in the witness policy" in verify(*target, "--witness-policy", policy)["problem"]


def test_a_store_rolled_back_whole_shows_by_the_age_of_its_cosignatures(writer, witnesses):
    path = cosigned_path(writer, witnesses[0])
    note = Note.parse(path.read_text())
    path.write_text(str(Note(note.text, (note.signatures[0], witnesses[0].cosignature(note.text, 1_700_000_000)))))
    assert (
        "written after 2023-11-14T22:13:20Z does not show"
        in verify(writer.data, *witness_flags(witnesses[0]))["completeness"]
    )
    verdict = verify(writer.data, *witness_flags(witnesses[0]), "--witnessed-since", "1h")
    assert verdict["exit"] == 1 and verdict["witness_1"].endswith("too old to count")
    assert verify(writer.data, *witness_flags(witnesses[1]), "--witnessed-since", "1h")["exit"] == 0


def test_a_history_rewritten_with_the_real_key_cannot_use_the_old_cosignatures(writer, witnesses):
    kept = shutil.move(writer.layout.witnessed, writer.folder / "kept")
    writer.restore()
    shutil.copytree(kept, writer.layout.witnessed)
    assert verify(writer.data)["first_bad_sequence"] == 3

    shutil.rmtree(writer.layout.witnessed)
    writer.write(4)
    assert verify(writer.data, *witness_flags(witnesses[1]))["witnesses"] == "quorum not met"
    shutil.copytree(kept, writer.layout.witnessed)
    verdict = verify(writer.data, *witness_flags(witnesses[1]))
    assert verdict["exit"] == 1 and "5 records that outsiders signed is not of this history" in verdict["problem"]


def test_every_changed_byte_of_a_cosigned_checkpoint_fails(writer, witnesses):
    path = cosigned_path(writer, witnesses[1])
    sound = path.read_bytes()
    for at in range(len(sound)):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        assert verify(writer.data, *witness_flags(witnesses[1]))["exit"] == 1, at


def test_a_cosignature_that_arrives_during_verification_covers_all_that_was_read(writer, witnesses):
    journal, verdict = writer.journal, Verdict()
    writer.write(2)
    witnesses[0].down = False
    writer.publish()
    trust = OutsideTrust(Quorum(1, [witnesses[0].key]))
    check_store_outside(writer.layout, journal.checkpoint, journal.history, trust, verdict)
    assert verdict.details["witnesses"].startswith("quorum met up to record 6,")


def test_mistakes_in_the_options_are_named(writer, witnesses):
    first = witness_flags(witnesses[0])
    for options, complaint in [
        (["--quorum", 1], "--quorum needs the witnesses' keys"),
        (["--witnessed-since", "1h"], "--witnessed-since needs witnesses"),
        ([*first, "--quorum", 2], "a quorum of 2 cannot be drawn from 1"),
        ([*first, *first], "given twice"),
        (["--witness", writer.folder / "journal.vkey"], "is a log's key"),
        ([*first, "--witness-policy", first[1]], "give either"),
        (["--witness-policy", first[1]], "a.example.vkey: line 1"),
        (["--timestamp-cert", first[1]], "PEM"),
    ]:
        result = cli("verify", writer.data, *options)
        assert result.exit_code == 2 and complaint in result.stderr, options
