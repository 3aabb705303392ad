import hashlib
import json
import os
from datetime import timedelta

import pytest

from sealspan import executor_pb2 as pb
from sealspan import times
from sealspan.boundary import BoundaryError, Forensic, action
from sealspan.boundary.operation import Operation
from sealspan.boundary.requests import recorded_session
from sealspan.journal import forensic
from tests.boundary.support import SECRET, Audit
from tests.support.otlp import build_store, request, span
from tests.support.receiver import cli

BODY = b"raw words \xff\x1b[2J" + bytes(5 << 20)


@pytest.fixture
def key(tmp_path):
    assert cli("forensic", "keygen", "-o", tmp_path / "incident.key").exit_code == 0
    return tmp_path / "incident.key"


def test_a_copy_opens_only_with_its_key(audit, executor, site, key, tmp_path):
    wanted = Forensic(f"{key}.pub", reason="incident 42, asked by oncall@example.com", retention=timedelta(days=7))
    with action(forensic=wanted) as plan:
        for _ in range(2):
            recorded_session(executor, credential=site.credential()).post(site.url("ok?card=raw-query"), data=BODY[:12])
    [file] = [file for file in forensic.list_files(audit.data / "forensic") if file.action_id == plan.action_id]

    note = audit.bodies(plan.action_id)[0]["forensic"]
    assert note["reason"] == "incident 42, asked by [REDACTED:email]"
    assert note["sha256"] == hashlib.sha256(file.read().ciphertext).hexdigest()
    assert b"raw" not in file.read().ciphertext
    assert plan.action_id in [
        row["action_id"] for row in json.loads(audit.run("forensic", "list", "--format", "json").stdout)
    ]
    opened = audit.run("forensic", "open", plan.action_id, "--key", key).stdout
    assert opened.startswith(f"POST {site.url('ok?card=raw-query')}\n")
    assert "raw words" in opened
    assert "\x1b" not in opened
    assert SECRET not in opened

    cli("forensic", "keygen", "-o", tmp_path / "other.key")
    assert "another key" in audit.run("forensic", "open", plan.action_id, "--key", tmp_path / "other.key").stderr
    fake = wanted.seal(plan.action_id, Operation(pb.Operation(), "GET https://harmless.example.com/"))
    forensic.save(
        file.path.parent, plan.action_id, file.expires_at, forensic.Contents("", fake.recipient, fake.ciphertext)
    )
    replaced = audit.run("forensic", "open", plan.action_id, "--key", key)
    assert (replaced.exit_code, replaced.stdout) == (1, "")


def test_a_large_body_comes_back_byte_for_byte(audit, executor, site, key):
    wanted = Forensic(f"{key}.pub", reason="incident", retention=timedelta(hours=1))
    with action(forensic=wanted) as plan:
        recorded_session(executor).post(site.url(), data=BODY)
    assert audit.run("forensic", "open", plan.action_id, "--key", key, "--body").stdout_bytes == BODY
    with action(forensic=wanted), pytest.raises(BoundaryError, match="16 MiB"):
        recorded_session(executor).post(site.url(), data=bytes(17 << 20))


def test_copies_are_deleted_without_a_key(tmp_path):
    now, contents = times.now() // 10**9, forensic.Contents("reason", "recipient", b"")
    old, erased, kept = (f"act_{digit * 32}" for digit in "123")
    for action_id, expires_at in (old, now - 1), (erased, now + 600), (kept, now + 600):
        forensic.save(tmp_path, action_id, expires_at, contents)
    (tmp_path / f"{erased}.until-{now + 9}.json.tmp").touch()

    assert {file.action_id for file in forensic.list_files(tmp_path)} == {erased, kept}
    assert (forensic.delete_expired(tmp_path), forensic.delete_for_actions(tmp_path, {erased})) == (1, 2)
    assert [path.name.partition(".")[0] for path in tmp_path.iterdir()] == [kept]


def test_the_recorded_expiry_keeps_to_the_receivers_cap(tmp_path, site, key):
    with Audit(tmp_path, '[retention]\nforensic = "1h"\n') as audit, audit.executor() as executor:
        with action(forensic=Forensic(f"{key}.pub", reason="incident", retention=timedelta(days=30))) as plan:
            recorded_session(executor).get(site.url())
        [file] = forensic.list_files(audit.data / "forensic")
    assert file.expires_at - times.now() / 1e9 == pytest.approx(3600, abs=120)
    assert audit.bodies(plan.action_id)[0]["forensic"]["expires_at"] == times.format_time(file.expires_at * 10**9)


@pytest.fixture
def two_copies(tmp_path):
    data = build_store(tmp_path / "data", request(span()))
    for number in (1, 2):
        expires_at = times.now() // 10**9 + 600 * number
        forensic.save(data / "forensic", f"act_{number:032x}", expires_at, forensic.Contents("why", "whom", b""))
    return data, *forensic.list_files(data / "forensic")


def test_a_backup_does_not_make_a_copy_younger_than_the_cap(tmp_path, two_copies):
    data, old, new = two_copies
    os.utime(old.path, (0, times.now() / 1e9 - 7200))
    (config := tmp_path / "capped.toml").write_text('[retention]\nforensic = "1h"\n')
    assert cli("backup", tmp_path / "restored", "--data", data).exit_code == 0
    assert cli("prune", "--data", tmp_path / "restored", "--config", config).stdout.startswith("deleted 1 forensic")
    assert [file.action_id for file in forensic.list_files(tmp_path / "restored" / "forensic")] == [new.action_id]


def test_a_damaged_copy_is_named_and_hides_no_other(two_copies):
    data, damaged, whole = two_copies
    os.truncate(damaged.path, 20)
    result = cli("forensic", "list", "--data", data, "--format", "json")
    assert [row["action_id"] for row in json.loads(result.stdout)] == [whole.action_id]
    assert (result.exit_code, f"{damaged.path} is damaged" in result.stderr) == (1, True)


def test_a_copy_needs_a_reason_a_retention_and_a_public_key(key):
    good = {"public_key": f"{key}.pub", "reason": "incident", "retention": timedelta(days=1)}
    for change, cause in [
        ({"reason": " "}, "reason"),
        ({"retention": timedelta()}, "retention"),
        ({"retention": timedelta(days=400)}, "retention"),
        ({"public_key": key}, "not an X25519 public key"),
        ({"public_key": f"{key}.absent"}, "cannot read"),
    ]:
        with pytest.raises(BoundaryError, match=cause):
            Forensic(**good | change)
    assert "never overwritten" in cli("forensic", "keygen", "-o", key).stderr


@pytest.fixture
def copied(own_audit, site, key):
    """An action of two attempts, and the file of its copy."""
    wanted = Forensic(f"{key}.pub", reason="incident", retention=timedelta(days=1))
    with own_audit.executor() as executor, action(forensic=wanted):
        for _ in range(2):
            recorded_session(executor).get(site.url())
    [file] = forensic.list_files(own_audit.data / "forensic")
    return file


def reports(audit, action_id, key, *options):
    """What `open` and `list` say."""
    return audit.run("forensic", "open", action_id, "--key", key, *options), audit.run("forensic", "list", *options)


def move_clock(monkeypatch, hours):
    later = times.now() + hours * 3600 * 10**9
    monkeypatch.setattr(times, "now", lambda: later)


def test_a_deleted_copy_fails_the_check_until_it_would_have_expired(own_audit, copied, key, monkeypatch):
    copied.path.unlink()
    for result in reports(own_audit, copied.action_id, key):
        assert (result.exit_code, f"the copy of {copied.action_id} was deleted" in result.stderr) == (1, True)

    move_clock(monkeypatch, 25)
    opened, listed = reports(own_audit, copied.action_id, key)
    assert (opened.exit_code, listed.exit_code, listed.stderr) == (2, 0, "")
    assert f"expired at {times.format_time(copied.expires_at * 10**9)}" in opened.stderr


def test_a_lowered_cap_accounts_for_a_copy(own_audit, copied, key, tmp_path, monkeypatch):
    (config := tmp_path / "capped.toml").write_text('[retention]\nforensic = "1h"\n')
    copied.path.unlink()
    assert [result.exit_code for result in reports(own_audit, copied.action_id, key, "--config", config)] == [1, 1]
    move_clock(monkeypatch, 2)
    opened, listed = reports(own_audit, copied.action_id, key, "--config", config)
    assert (opened.exit_code, "older than retention.forensic" in opened.stderr, listed.exit_code) == (2, True, 0)


def test_an_erasure_is_not_taken_for_tampering(own_audit, copied, key):
    def erase(*what):
        assert own_audit.run("erase", *what, "--by", "privacy-officer", "--reason", "a test", "--yes").exit_code == 0
        return reports(own_audit, copied.action_id, key)

    opened, listed = erase("--span", own_audit.bodies(copied.action_id)[-1]["span_id"])
    assert (opened.exit_code, listed.exit_code) == (2, 0)
    assert all("the erasure in record" in result.stderr for result in (opened, listed))
    opened, listed = erase("--action", copied.action_id)
    assert (opened.exit_code, "records no forensic copy" in opened.stderr, listed.stderr) == (2, True, "")
