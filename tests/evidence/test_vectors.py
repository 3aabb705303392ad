"""The published vectors stay valid, and today's writer would produce the same bytes."""

import json
import shutil
import subprocess

import pytest

from sealspan.evidence.bundle.format import parse_span_line
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import format_line, parse_line
from sealspan_processors.canonical import canonical
from sealspan_processors.span import decode_span, encode_span
from tests.evidence.make_vectors import VECTORS, pruned_store
from tests.evidence.support import AWKWARD, export, key_file, members_of, rows_of, verify, with_new_sums, zipped
from tests.support.otlp import action, build_store, request
from tests.support.receiver import cli
from tests.support.tools import PEERS, require

EXPECTED = json.loads((VECTORS / "expected.json").read_text())


@pytest.mark.parametrize(("name", "expected"), EXPECTED.items())
def test_the_vectors_verify(tmp_path, name, expected):
    target = VECTORS / name
    if target.is_dir():
        checkpoint = (target / "checkpoint").read_bytes()
        target = shutil.copytree(target, tmp_path / "journal").parent
    else:
        checkpoint = members_of(target)["journal-1/checkpoint"]
        assert [row["span"][3] for row in rows_of(target, "spans.jsonl") if "span" in row] == expected["spans"]
    verdict = verify(target, "--key", VECTORS / expected["key"])
    assert verdict["exit"] == 0, verdict
    assert verdict["records_checked"] + int(verdict.get("supporting_records", 0)) == expected["records"]
    assert Checkpoint.parse(checkpoint.decode()).root.hex() == expected["root"]
    if expected["decisions"]:
        assert verdict["approvals"] == "{decisions} signed decisions valid, {sends} sends matched".format(**expected)


def test_the_writer_still_gives_these_bytes():
    for line in JournalReader(VECTORS / "journal").lines():
        if salt := json.loads(line).get("salt"):
            record = parse_line(line)
            fields = (text.encode() for text in (record.prev, record.kind, record.received_at))
            assert format_line(record.seq, *fields, canonical(record.body), salt.encode())[0] == line
    lines = members_of(VECTORS / "run.zip")["journal-1/spans.jsonl"].splitlines(keepends=True)
    contents = [bytes(line.span) for line in map(parse_span_line, lines) if line.span]
    assert len(contents) == 4
    assert [encode_span(decode_span(content)) for content in contents] == contents


def node(target, key):
    command = [require("node"), PEERS / "node-verifier" / "verify.mjs", target, key]
    done = subprocess.run(command, capture_output=True, check=False)
    assert done.returncode == 0 or done.stderr.startswith(b"FAILED"), done.stderr
    return json.loads(done.stdout) if done.returncode == 0 else None


@pytest.mark.peers
class TestNodeVerifier:
    @pytest.mark.parametrize(("name", "expected"), EXPECTED.items())
    def test_agrees_on_the_vectors(self, name, expected):
        [found] = node(VECTORS / name, VECTORS / expected["key"])
        assert {"key": expected["key"], **found} == expected

    def test_agrees_on_new_evidence(self, release, key, tmp_path):
        [journal] = node(release / "journal", key)
        assert journal["root"] == JournalReader(release / "journal").checkpoint.root.hex()
        assert (journal["decisions"], journal["sends"]) == (3, 1)
        for choice in (["--run", "release"], ["--action", "notify"], ["--all"]):
            [bundle] = node(export(release, tmp_path / "bundle.zip", *choice), key)
            assert f"deploy {AWKWARD}" in bundle["spans"]
        pruned = pruned_store(tmp_path / "pruned")
        assert node(export(pruned, tmp_path / "pruned.zip", "--all"), key_file(pruned))
        assert not node(tmp_path / "pruned.zip", key)

    def test_follows_long_proofs_and_attestations(self, tmp_path):
        data, earlier = tmp_path / "data", tmp_path / "earlier"
        earlier.write_text(cli("checkpoint", "--data", build_store(data, request(action("first")))).stdout)
        build_store(data, request(*(action(f"act-{n}", trace=n) for n in range(1, 700))))
        bundle = export(data, tmp_path / "bundle.zip", "--action", "act-333", "--checkpoint", earlier)
        assert node(bundle, key_file(data))[0]["spans"] == ["POST"]

    def test_catches_changes(self, tmp_path):
        key, members = VECTORS / "journal.vkey", members_of(VECTORS / "run.zip")
        for name in (name for name in members if name.startswith("journal-1/")):
            for place in (len(members[name]) // 3, len(members[name]) - 5):
                changed = bytearray(members[name])
                changed[place] ^= 1
                assert not node(zipped(tmp_path / "changed.zip", with_new_sums(members | {name: changed})), key), name
        [segment] = shutil.copytree(VECTORS / "journal", tmp_path / "journal").glob("*.jsonl")
        segment.write_bytes(segment.read_bytes().replace("\u00e9".encode(), "e\u0301".encode(), 1))
        assert not node(segment.parent, key)
