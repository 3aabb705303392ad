"""Real processes for the executor to talk to, and ways to read what they saw."""

import json
import secrets
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

from sealspan.boundary import Credential, Executor
from sealspan.boundary.approver import Approvals
from sealspan.journal.note import Signer
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import parse_line
from tests.support.receiver import SEALSPAN, Receiver, cli, eventually

PROGRAMS = Path(__file__).parent / "programs"
APPROVER = Signer.generate("release-approver")
# No rule of the redactor knows this shape, so only the executor's own care keeps it out of the store.
SECRET = "plain words " + "that open doors"


def policy(settings="", approver=APPROVER):
    """Credentials named `guarded...` need approval."""
    rule = '[[approvals.rules]]\ncredentials = ["guarded*"]\n'
    return f'[approvals]\napprovers = ["{approver.verifier}"]\n{settings}\n{rule}'


class Audit(Receiver):
    prelude = "pass"

    def command(self):
        """`sealspan serve`, with less of a pause before spans reach the lake: these tests wait for many."""
        start = "from sealspan.receiver import store; store.FLUSH_SECONDS = 0.05; from sealspan.cli import main; main()"
        return [sys.executable, "-c", f"{self.prelude}; {start}", *super().command()[len(SEALSPAN) :]]

    def executor(self, **options):
        return Executor(self.grpc, **{"spool": self.data.parent / "spool", "wait": 30, **options})

    def approvals(self, **options):
        return Approvals(self.grpc, **options)

    def variables(self):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{self.http}",
            "SEALSPAN_ENDPOINT": self.grpc,
            "SEALSPAN_SPOOL": str(self.data.parent / "spool"),
            "FASTMCP_CHECK_FOR_UPDATES": "off",
        }

    def journal(self):
        return list(JournalReader(self.data / "journal").records())

    def bodies(self, action_id, kind="action"):
        return _bodies_of(self.journal(), action_id, kind)

    def evidence(self, action_id):
        """An action's records as an outsider gets them: from a bundle that verifies against the pinned key."""
        bundle, key = self.data.parent / f"{secrets.token_hex(4)}.zip", self.data.parent / "verifier.key"
        key.write_text(self.run("keys", "public").stdout)
        exported = self.run("export", "--all", "--no-spans", "--no-report", "-o", bundle)
        assert exported.exit_code == 0, exported.output
        verified = cli("verify", bundle, "--key", key)
        assert (verified.exit_code, "chain: valid" in verified.stdout) == (0, True), verified.output
        with zipfile.ZipFile(bundle) as archive:
            lines = archive.read("journal-1/records.jsonl").splitlines(keepends=True)
        return _bodies_of(map(parse_line, lines), action_id, "action")

    def states(self, action_id):
        return states(self.bodies(action_id))

    def findings(self, action_id):
        self.settle()
        rows = self.sql(f"select kind, detail from findings where action_id = '{action_id}'")
        return {row["kind"]: row["detail"] for row in rows}

    def spans(self, where, count=1):
        """Wait for at least `count` spans, which reach the lake a moment after they are acknowledged."""

        def arrived():
            self.settle()
            return len(rows := self.sql(f"select * from spans where {where} order by all")) >= count and rows

        return eventually(arrived)

    def decide(self, verb, action_id, **options):
        with self.approvals() as approvals:
            eventually(lambda: any(request.shown.action_id == action_id for request in approvals.requests()))
            return getattr(approvals, verb)(approvals.find(action_id), APPROVER, **options)

    def status(self, action_id):
        with self.approvals() as approvals:
            return approvals.find(action_id).status

    def verify(self):
        result = self.run("verify")
        assert result.exit_code == 0, result.output
        return result.stdout


def _bodies_of(records, action_id, kind):
    wanted = f'"action_id":"{action_id}"'.encode()
    return [record.body for record in records if record.kind == kind and wanted in (record.body_json or b"")]


def states(bodies):
    return [body["outcome"]["state"] for body in bodies]


@contextmanager
def program(name, *arguments, env=None):
    """Run a program that prints its port."""
    command = [sys.executable, PROGRAMS / name, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


def logged(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


class Site:
    """One test's own corner of a running HTTP target."""

    def __init__(self, origin, log):
        self.origin, self._log = origin, log
        self.port = int(origin.rpartition(":")[2])
        self._prefix = f"/t{secrets.token_hex(6)}"

    def url(self, path="ok"):
        return f"{self.origin}{self._prefix}/{path}"

    def received(self):
        return [request for request in logged(self._log) if request["path"].startswith(self._prefix)]

    def credential(self, ref="deploy-token", *others, **options):
        return Credential(ref, read=lambda: SECRET, hosts=[site.origin for site in (self, *others)], **options)


@contextmanager
def http_target(folder, *certificate):
    """Yields a maker of sites."""
    with program("http_target.py", folder / "requests.jsonl", *certificate) as port:
        yield lambda: Site(f"{'https' if certificate else 'http'}://127.0.0.1:{port}", folder / "requests.jsonl")
