import json
import socket
from base64 import b64decode

import pytest

from sealspan.errors import SealspanError, UnavailableError
from sealspan.journal import merkle
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.note import Signer, Verifier
from sealspan.journal.witness.client import ConflictError, ForkedError, WitnessClient, post, request_body
from sealspan.journal.witness.tree import Tree
from tests.support.outsiders import LiteWitness, Service, SmallWitness
from tests.support.tools import vectors

SIGNER = Signer.generate("log.example")
SUBTREE = merkle.subtrees_of([merkle.leaf_hash(b"%d" % number) for number in range(9)])


def offer(client, size):
    tree = Tree(Checkpoint.sign(size, SUBTREE(0, size), SIGNER), SUBTREE)
    return client.cosign(tree.checkpoint, tree.proof_from)


@pytest.fixture
def witness(tmp_path):
    with SmallWitness(tmp_path) as running:
        running.trust(SIGNER.verifier)
        yield running


@pytest.mark.parametrize("kind", [SmallWitness, pytest.param(LiteWitness, marks=pytest.mark.peers)])
def test_our_requests_are_the_vectors_and_get_their_answers(tmp_path, kind):
    script = json.loads((vectors("witness") / "add-checkpoint.json").read_bytes())
    with kind(tmp_path) as witness:
        witness.trust(Verifier.parse(script["log_vkey"]))
        for step in script["steps"]:
            head, _, signed = step["request_body"].partition("\n\n")
            old, *proof = head.split("\n")
            body = request_body(int(old.split()[1]), list(map(b64decode, proof)), Checkpoint.parse(signed))
            assert body.decode() == step["request_body"]
            status, reply = post(witness.url + "/add-checkpoint", body, 30)
            assert (status, reply.decode()) == (step["status"], step.get("response_body", reply.decode()))


def test_a_client_that_does_not_know_the_witnesss_size_learns_it(witness):
    first, second = (WitnessClient(witness.url, witness.key, 30) for _ in range(2))
    for client, size in ((first, 3), (second, 5), (first, 5), (first, 9), (second, 9)):
        assert [line.name for line in offer(client, size).signatures] == ["log.example", "witness.example"]


def test_only_the_configured_keys_line_is_kept(witness):
    with Service(lambda body: (200, b"\xe2\x80\x94 other AAAAAAAA\n" + witness.answer(body)[1] * 2)) as chatty:
        assert len(offer(WitnessClient(chatty.url, witness.key, 30), 3).signatures) == 2


def test_an_older_witness_reports_a_fork_with_409(witness):
    with Service(lambda body: (409, b"3\n")) as older, pytest.raises(ForkedError):
        offer(WitnessClient(older.url, witness.key, 30), 3)


@pytest.mark.parametrize(
    ("status", "reply", "complaint"),
    [
        (200, b"<html>Sign in</html>", "not a signed note"),
        (200, "— other AAAAAAAA\n".encode(), "another key"),
        (200, b"x" * 100_000, "larger than 64 KiB"),
        (302, b"", "answered 302"),
        (404, b"", "did not know this origin"),
        (409, b"\x1b[2J", "answered 409$"),
        (422, b"", "answered 422$"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_senseless_answer_is_neither_a_cosignature_nor_a_fork(witness, status, reply, complaint):
    with Service(lambda body: (status, reply)) as broken, pytest.raises(SealspanError, match=complaint) as raised:
        offer(WitnessClient(broken.url, witness.key, 30), 3)
    assert not isinstance(raised.value, ConflictError)


def test_a_cosignature_of_another_checkpoint_is_refused(witness):
    stale = str(witness.cosignature("log.example\n1\nother\n", 1)).encode()
    with Service(lambda body: (200, stale)) as replaying, pytest.raises(SealspanError, match="not valid"):
        offer(WitnessClient(replaying.url, witness.key, 30), 3)


def test_a_password_in_the_url_stays_out_of_errors():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match="cannot be reached") as raised:
            post(f"http://user:hunter2@127.0.0.1:{closed.getsockname()[1]}/hunter2", b"", 30)
    assert "hunter2" not in str(raised.value)
