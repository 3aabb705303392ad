import asyncio
import getpass
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

import asyncssh
import pytest

from sealspan.boundary import ActionRefusedError, ApprovalPendingError, BoundaryError, Credential, action, action_id_of
from sealspan.boundary.ssh import SSH
from tests.boundary.support import Audit, logged, policy, program, states
from tests.support.receiver import cli, eventually
from tests.support.tools import require

AWKWARD = 'it\'s $(touch pwned); `id` "quoted"\n* é'
BOTH_STREAMS = "head -c {size} /dev/zero >&2; head -c {size} /dev/zero; cat; exit 3"


@dataclass
class Host:
    folder: Path
    port: int = 0

    def __post_init__(self):
        for name in ("host_key", "client_key"):
            key = asyncssh.generate_private_key("ssh-ed25519")
            key.write_private_key(self.folder / name)
            key.write_public_key(self.folder / f"{name}.pub")
            (self.folder / name).chmod(0o600)

    def listening_on(self, port, account="deploy"):
        self.port = port
        (self.folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(self.folder / 'host_key.pub').read_text()}")
        (self.folder / "config").write_text(
            f"Host db-1\n  HostName 127.0.0.1\n  Port {port}\n  User {account}\n  IdentityAgent none\n"
            f"  IdentityFile {self.folder}/client_key\n  UserKnownHostsFile {self.folder}/known_hosts\n"
        )
        return self

    def client(self, executor, **options):
        return SSH(executor, **{"config": self.folder / "config", **options})

    def credential(self, ref, key="client_key", port=None):
        return Credential(ref, file=self.folder / key, hosts=[f"127.0.0.1:{port or self.port}"])

    def commands(self):
        return logged(self.folder / "commands.jsonl")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    server = Host(tmp_path_factory.mktemp("ssh"))
    with program("ssh_server.py", server.folder) as port:
        yield server.listening_on(port)


def test_a_missing_identity_file_is_passed_over(executor, host, tmp_path):
    (config := tmp_path / "config").write_text(
        f"IdentityFile {tmp_path}/absent\n{(host.folder / 'config').read_text()}"
    )
    assert host.client(executor, config=config).run("db-1", "printf ok").stdout == b"ok"


def test_an_alias_is_resolved_and_arguments_stay_text(audit, executor, host):
    result = host.client(executor).run("db-1", "printf %s {text}", {"text": AWKWARD})

    assert (result.exit_status, result.stdout.decode()) == (0, AWKWARD)
    records = audit.bodies(result.action_id)
    assert states(records) == ["planned", "sent", "completed"]
    expected = {
        "channel": "ssh",
        "host": "127.0.0.1",
        "port": host.port,
        "account": "deploy",
        "credential_ref": "ssh:client_key",
        "command_template": "printf %s {text}",
        "host_key_fingerprint": asyncssh.read_public_key(host.folder / "host_key.pub").get_fingerprint(),
    }
    assert records[-1]["action"].items() >= expected.items()
    assert len(records[-1]["action"]["command_digest"]) == 64
    assert records[-1]["outcome"]["exit_status"] == 0
    assert "pwned" not in str(records)


def test_large_output_on_both_streams_is_drained_and_bounded(executor, host):
    size, stdin = 6 << 20, b"i" * (3 << 20)
    result = host.client(executor, max_output=8 << 20).run("db-1", BOTH_STREAMS, {"size": size}, stdin=stdin)
    assert (result.exit_status, len(result.stderr), result.truncated) == (3, size, True)
    assert result.stdout == bytes(size) + stdin[: 2 << 20]


def test_a_command_that_reads_its_input_gets_the_end_of_it(executor, host):
    assert host.client(executor).run("db-1", "cat; kill -TERM $$").exit_status == 143


def test_it_can_be_called_from_async_code_either_way(audit, executor, host):
    async def both():
        client = host.client(executor)
        return await client.run_async("other@db-1", "true"), client.run("db-1", "false")

    first, second = asyncio.run(both())
    assert audit.bodies(first.action_id)[0]["action"]["account"] == "other"
    assert second.exit_status == 1


@pytest.mark.parametrize(
    ("command", "error", "state"),
    [("sleep 3", TimeoutError, "timeout"), ("vanish", (asyncssh.Error, OSError), "interrupted")],
)
def test_a_command_with_no_exit_status_may_have_run(audit, executor, host, command, error, state):
    with pytest.raises(error) as caught:
        host.client(executor).run("db-1", command, timeout=1)
    assert audit.states(action_id_of(caught.value)) == ["planned", "sent", state]
    assert host.commands()[-1]["command"] == command
    assert ("had not ended after 1 s, and may still be running" in str(caught.value)) == (state == "timeout")


def test_an_unknown_host_key_or_a_wrong_identity_sends_nothing(audit, executor, host, tmp_path):
    (tmp_path / "wrong").write_text(f"[127.0.0.1]:{host.port} {(host.folder / 'client_key.pub').read_text()}")
    before = host.commands()
    for options, error in [
        ({"known_hosts": tmp_path / "wrong"}, asyncssh.HostKeyNotVerifiable),
        # The config's own identity would be let in, but the record names the credential.
        ({"credential": host.credential("db-key", key="host_key")}, asyncssh.PermissionDenied),
        ({"credential": host.credential("db-key", key="config")}, BoundaryError),
    ]:
        with pytest.raises(error) as caught:
            host.client(executor, **options).run("db-1", "true")
        assert audit.states(action_id_of(caught.value)) == ["planned", "sent", "not_sent"]
    with pytest.raises(ActionRefusedError, match="not tied"):
        host.client(executor, credential=host.credential("db-key", port=1)).run("db-1", "true")
    assert host.commands() == before


def test_a_config_that_turns_off_host_key_checks_is_refused(executor, host, tmp_path):
    (tmp_path / "config").write_text("UserKnownHostsFile none\n" + (host.folder / "config").read_text())
    with pytest.raises(BoundaryError, match="turns off host key checks"):
        host.client(executor, config=tmp_path / "config").run("db-1", "true")


def test_an_approval_covers_one_command_on_one_account(audit, executor, host):
    client, before = host.client(executor, credential=host.credential("guarded-key")), host.commands()
    with action("Drops a table", wait=0) as plan:
        with pytest.raises(ApprovalPendingError):
            client.run("db-1", "echo drop {table}", {"table": "scratch"})
        audit.decide("approve", plan.action_id)
        for destination, table, stdin in (
            ("db-1", "orders", b""),
            ("root@db-1", "scratch", b""),
            ("db-1", "scratch", b"y"),
        ):
            with pytest.raises(ActionRefusedError, match="another target"):
                client.run(destination, "echo drop {table}", {"table": table}, stdin=stdin)
        assert host.commands() == before
        assert client.run("db-1", "echo drop {table}", {"table": "scratch"}).stdout == b"drop scratch\n"

    [shown] = [body["request"] for body in audit.bodies(plan.action_id, "approval_request")]
    assert (shown["operation"], shown["account"], shown["channel"]) == ("echo drop scratch", "deploy", "ssh")
    assert audit.states(plan.action_id) == ["planned", "refused", "refused", "refused", "sent", "completed"]
    audit.verify()


@pytest.mark.parametrize("name", ["DB-1", "127.0.0.1"])
def test_a_rule_holds_a_host_by_its_alias_and_by_its_address(tmp_path, host, name):
    before = host.commands()
    with Audit(tmp_path, policy(f'[[approvals.rules]]\nhosts = ["{name}"]')) as audit, audit.executor() as executor:
        with action(wait=0) as plan, pytest.raises(ApprovalPendingError):
            host.client(executor).run("deploy@db-1", "true")
        [planned] = audit.bodies(plan.action_id)
        shown = cli("approvals", "show", plan.action_id, "--endpoint", audit.grpc).stdout
    assert "Host: db-1\n" in shown
    assert (planned["action"]["host"], planned["action"]["host_alias"]) == ("127.0.0.1", "db-1")
    assert host.commands() == before


def test_an_argument_named_as_a_secret_is_sent_but_not_shown(audit, executor, host):
    client = host.client(executor, credential=host.credential("guarded-key"))
    command = "echo {user} {password} {secret_name}", {"user": "bob", "password": "walnut", "secret_name": "db"}
    with action(wait=0) as plan:
        with pytest.raises(ApprovalPendingError):
            client.run("db-1", *command)
        audit.decide("approve", plan.action_id)
        assert client.run("db-1", *command).stdout == b"bob walnut db\n"

    [body] = audit.bodies(plan.action_id, "approval_request")
    assert body["request"]["operation"] == "echo bob '[REDACTED:secret]' db"


@pytest.mark.peers
def test_against_openssh(audit, executor, tmp_path):
    sshd, host = shutil.which("sshd", path="/usr/sbin") or require("sshd"), Host(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host.listening_on(probe.getsockname()[1], getpass.getuser())
    settings = {
        "ListenAddress": f"127.0.0.1:{host.port}",
        "HostKey": tmp_path / "host_key",
        "AuthorizedKeysFile": tmp_path / "client_key.pub",
        "PidFile": "none",
        "StrictModes": "no",
    }
    (tmp_path / "sshd_config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
    if getpass.getuser() == "root":
        Path("/run/sshd").mkdir(exist_ok=True)  # For privilege separation; the service manager usually makes it.
    log = tmp_path / "sshd.log"
    with subprocess.Popen([sshd, "-D", "-f", tmp_path / "sshd_config", "-E", log]) as server:
        try:
            eventually(lambda: log.exists() and "listening" in log.read_text())
            client = host.client(executor, credential=host.credential("db-key"))
            assert client.run("db-1", "printf %s {text}", {"text": AWKWARD}).stdout.decode() == AWKWARD
            result = client.run("db-1", BOTH_STREAMS, {"size": 8 << 20})
        finally:
            server.terminate()
    assert (result.exit_status, len(result.stdout), len(result.stderr)) == (3, 8 << 20, 8 << 20)
    assert audit.bodies(result.action_id)[-1]["outcome"]["exit_status"] == 3


def test_a_key_with_a_passphrase_is_explained(executor, host, tmp_path):
    asyncssh.read_private_key(host.folder / "client_key").write_private_key(tmp_path / "key", "pkcs8-pem", "phrase")
    config = (host.folder / "config").read_text().replace(f"{host.folder}/client_key", f"{tmp_path}/key")
    (tmp_path / "config").write_text(config)
    with pytest.raises(asyncssh.PermissionDenied, match="ssh-add"):
        host.client(executor, config=tmp_path / "config").run("db-1", "true")
