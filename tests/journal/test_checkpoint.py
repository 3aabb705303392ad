import json
import subprocess

import pytest

from sealspan.journal import merkle
from sealspan.journal.checkpoint import Checkpoint, load_checkpoint
from sealspan.journal.note import MalformedNoteError, Note, Signer, Verifier, encode_base64
from sealspan.receiver.lifecycle.orders import RotateKey
from tests.support.otlp import CAPTURES, build_store
from tests.support.publishing import Writer
from tests.support.receiver import cli
from tests.support.tools import go_build, vectors

SIGNER = Signer.generate("log.example")
ROOT = encode_base64(merkle.EMPTY_ROOT)


@pytest.mark.parametrize("size", range(16))
def test_signing_reproduces_another_logs_checkpoints(size):
    log = json.loads((vectors("checkpoint") / "log.json").read_bytes())
    published = (vectors("checkpoint") / f"checkpoint.{size}").read_bytes().decode()
    root = merkle.root_of([merkle.leaf_hash(leaf.encode()) for leaf in log["leaves_utf8"][:size]])
    ours = Checkpoint.sign(size, root, Signer.parse(log["test_skey"]))
    assert (str(ours), ours) == (published, Checkpoint.parse(published))
    ours.note.verify(Verifier.parse(log["vkey"]))


@pytest.mark.parametrize(
    "text",
    [
        *(f"origin\n{size}\n{ROOT}\n" for size in ("", "01", "-1", "+1", " 1", "1.0", "\u0661", "9" * 20)),
        *(f"origin\n1\n{root}\n" for root in (ROOT[:-1], ROOT[:-2] + "V=", "A" * 44, "é" * 44, "00" * 32)),
        f"\n1\n{ROOT}\n",
        f"origin\n1\n{ROOT}\n\nafter a gap\n",
    ],
)
def test_malformed_checkpoints_are_refused(text):
    with pytest.raises(MalformedNoteError):
        Checkpoint.parse(str(Note.sign(text, SIGNER)))


def test_extension_lines_are_allowed():
    assert Checkpoint.parse(str(Note.sign(f"origin\n7\n{ROOT}\nmore\n", SIGNER))).size == 7


def test_a_checkpoint_survives_a_text_editor(tmp_path):
    checkpoint = Checkpoint.sign(3, merkle.EMPTY_ROOT, SIGNER)
    (tmp_path / "kept").write_bytes(("\ufeff\n" + str(checkpoint).replace("\n", " \r\n").rstrip()).encode())
    assert load_checkpoint(tmp_path / "kept") == checkpoint


@pytest.mark.peers
def test_go_opens_a_real_stores_checkpoint_and_proofs(tmp_path):
    writer = Writer(tmp_path, "[journal]\nsegment_kib = 1\n")
    build_store(writer.data, *(path.read_bytes() for path in CAPTURES), config=writer.config)
    writer.order(RotateKey())
    size, journal = writer.write(600), writer.journal
    assert len(journal.files.segments()) > 2
    case = {
        "Key": cli("keys", "public", "--current", "--data", writer.data).stdout.strip(),
        "Checkpoint": cli("checkpoint", "--data", writer.data).stdout,
        "Envelopes": [json.dumps(json.loads(line)["envelope"], separators=(",", ":")) for line in journal.lines()],
        "Inclusion": {seq: list(map(encode_base64, journal.prove_inclusion(seq))) for seq in range(size)},
        "Consistency": {old: list(map(encode_base64, journal.prove_consistency(old))) for old in range(1, size + 1)},
    }

    def go(**changes):
        return subprocess.run([go_build("tlog")], input=json.dumps(case | changes), capture_output=True, text=True)

    assert go().stdout.split() == [str(size)] * 3
    assert "no verifiable signatures" in go(Key=str(journal.history.keys[0][1])).stderr
    assert "not over these records" in go(Envelopes=case["Envelopes"][::-1]).stderr
    assert "inclusion of 5" in go(Inclusion={5: case["Inclusion"][6]}).stderr
    assert "consistency from 5" in go(Consistency={5: case["Consistency"][7]}).stderr
