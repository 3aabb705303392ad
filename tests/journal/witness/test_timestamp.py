import json
import subprocess
from datetime import UTC, datetime

import pytest
from rfc3161_client import HashAlgorithm, TimestampRequestBuilder

from sealspan.errors import SealspanError
from sealspan.journal.witness.timestamp import Authorities, BadTimestampError, ForeignAuthorityError, timestamp_request
from tests.support.otlp import action, build_store, request
from tests.support.outsiders import OpensslAuthority, Service
from tests.support.publishing import Writer, verify
from tests.support.receiver import Receiver, cli, eventually
from tests.support.tools import require, vectors


def vector(name):
    return (vectors("rfc3161") / name).read_bytes()


@pytest.fixture
def public():
    return Authorities.load(vectors("rfc3161") / "ts_chain.pem")


@pytest.fixture
def authority(tmp_path):
    with OpensslAuthority(tmp_path / "authority") as running:
        yield running


@pytest.mark.parametrize("digest", ["sha256", "sha384", "sha512"])
def test_a_public_authoritys_tokens_verify_for_their_message_only(public, digest):
    token = vector(f"response-{digest}.tsr")
    assert public.stamped_at(token, vector("message.txt")).date().isoformat() == "2025-05-09"
    with pytest.raises(BadTimestampError):
        public.stamped_at(token, b"another message")


def test_no_changed_byte_gives_another_time_or_another_error(public):
    token, message = vector("response-sha256.tsr"), vector("message.txt")
    times = set()
    for at in range(len(token)):
        try:
            times.add(public.stamped_at(token[:at] + bytes([token[at] ^ 1]) + token[at + 1 :], message))
        except BadTimestampError:
            times.add(None)
    assert times - {public.stamped_at(token, message)} == {None}


def test_a_refusal_is_reported_with_its_status(public):
    with pytest.raises(BadTimestampError, match="its status is 2"):
        public.stamped_at(bytes.fromhex("30053003020102"), b"message")


@pytest.mark.parametrize(
    ("part", "complaint"),
    [(slice(0, 1), "lacks the root"), (slice(1, 2), "lacks the authority's own"), (slice(0), "PEM")],
)
def test_a_pin_needs_the_whole_chain(tmp_path, part, complaint):
    certificates = [b"-----BEGIN" + rest for rest in vector("ts_chain.pem").split(b"-----BEGIN")[1:]]
    (tmp_path / "pin.pem").write_bytes(b"".join(certificates[part]))
    with pytest.raises(SealspanError, match=complaint):
        Authorities.load(tmp_path / "pin.pem")


@pytest.mark.peers
def test_a_foreign_authority_is_refused_whatever_it_calls_itself(tmp_path, authority):
    pinned, (query, nonce) = Authorities.load(authority.certificate), timestamp_request(b"message")
    assert abs(pinned.stamped_at(authority.answer(query)[1], b"message", nonce) - datetime.now(UTC)).days == 0
    with OpensslAuthority(tmp_path / "other", "Other stamps") as other, pytest.raises(ForeignAuthorityError):
        pinned.stamped_at(other.answer(query)[1], b"message", nonce)
    with OpensslAuthority(tmp_path / "namesake") as namesake:
        with pytest.raises(BadTimestampError, match="not valid"):
            pinned.stamped_at(namesake.answer(query)[1], b"message", nonce)
        with_certificate = TimestampRequestBuilder(b"message", HashAlgorithm.SHA256).build().as_bytes()
        with pytest.raises(BadTimestampError, match="poses as the pinned one"):
            pinned.stamped_at(namesake.answer(with_certificate)[1], b"message")


@pytest.mark.peers
def test_the_writer_keeps_no_foreign_or_replayed_token(tmp_path, authority):
    with OpensslAuthority(tmp_path / "other", "Other stamps") as other:
        writer = Writer(tmp_path, other.config(pinned=authority.certificate))
        writer.write()
        assert isinstance(writer.publish()["timestamps"], ForeignAuthorityError)
    earlier = authority.answer(timestamp_request(str(writer.journal.checkpoint).encode())[0])
    with Service(lambda body: earlier) as replaying:
        writer.configure(authority.config().replace(authority.url, replaying.url))
        assert "Nonce" in str(writer.publish()["timestamps"])
    assert not list(writer.layout.witnessed.rglob("*.tsr"))
    assert verify(writer.data)["publishing"].startswith("timestamps failing since")


@pytest.mark.peers
def test_timestamps_reach_the_verdict_of_a_store_and_a_bundle(tmp_path, authority):
    writer = Writer(tmp_path, authority.config())
    for trace in (1, 2, 3):
        build_store(writer.data, request(action(f"deploy-{trace}", trace=trace)))
        assert not writer.publish() and not writer.publish()
    tokens = sorted(writer.layout.witnessed.rglob("*.tsr"))
    assert [int(token.stem) for token in tokens] == [3, 5, 7]
    stamped, pin = tokens[0].with_suffix(".checkpoint"), ["--timestamp-cert", authority.certificate]
    openssl = [require("openssl"), "ts", "-verify", "-in", tokens[0], "-data", stamped, "-CAfile", pin[1]]
    subprocess.run([*openssl, "-untrusted", pin[1]], check=True)

    assert verify(writer.data)["timestamps"].startswith("not checked")
    line = verify(writer.data, *pin)["timestamps"]
    assert line.startswith("3 valid; up to record 2 existed by 20") and "up to record 6 existed by" in line

    key, bundle = tmp_path / "journal.vkey", tmp_path / "bundle.zip"
    key.write_text(str(writer.journal.history.key))
    assert cli("export", "--data", writer.data, "--action", "deploy-2", "-o", bundle).exit_code == 0
    assert verify(bundle, "--key", key, *pin)["timestamps"].startswith("2 valid; up to record 4 existed by")

    with OpensslAuthority(tmp_path / "other", "Other stamps") as other:
        verdict = verify(writer.data, "--timestamp-cert", other.certificate)
    assert verdict["exit"] == 1 and "3 are from another" in verdict["problem"]
    tokens[0].write_bytes(tokens[1].read_bytes())
    assert verify(writer.data, *pin)["exit"] == 1


def exported(writer, action_id):
    """A bundle, and the option that names its key."""
    key, bundle = writer.folder / "journal.vkey", writer.folder / f"{action_id}.zip"
    key.write_text(str(writer.journal.history.key))
    assert cli("export", "--data", writer.data, "--action", action_id, "-o", bundle).exit_code == 0
    return bundle, "--key", key


@pytest.mark.peers
def test_a_bundle_verifies_under_the_first_authority_and_the_present_one(tmp_path, authority):
    writer = Writer(tmp_path, authority.config())
    with OpensslAuthority(tmp_path / "other", "Other stamps") as successor:
        for trace, stamping in enumerate((authority, successor), 1):
            writer.configure(stamping.config())
            build_store(writer.data, request(action(f"deploy-{trace}", trace=trace)))
            assert not writer.publish()
    bundle = exported(writer, "deploy-1")
    assert [verify(*bundle, "--timestamp-cert", each.certificate)["exit"] for each in (authority, successor)] == [0, 0]


@pytest.mark.peers
def test_a_timestamp_from_before_a_bundles_actions_decides_nothing(tmp_path, authority):
    writer = Writer(tmp_path, authority.config())
    writer.write()
    assert not writer.publish()
    build_store(writer.data, request(action("late")))
    result = cli("verify", *exported(writer, "late"), "--timestamp-cert", authority.certificate, "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["result"]) == (2, "INCONCLUSIVE")


@pytest.mark.peers
def test_a_timestamp_that_fails_is_asked_for_again_before_its_hour_is_up(tmp_path, authority, monkeypatch):
    failures, answer = [(503, b"")], authority.answer
    monkeypatch.setattr(authority, "answer", lambda body: failures.pop() if failures else answer(body))
    with Receiver(tmp_path, '[publish]\ninterval = "0.1s"\n' + authority.config()) as receiver:
        eventually(lambda: list(receiver.data.rglob("*.tsr")))
    assert "it answered 503" in receiver.log.read_text()
