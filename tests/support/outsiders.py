"""Witnesses and timestamp authorities on loopback."""

import base64
import re
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from sealspan.journal import merkle
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.note import COSIGNATURE, Signature, UnknownSignerError, Verifier
from tests.support.receiver import eventually
from tests.support.tools import go_build, require

PEM = serialization.Encoding.PEM


class Service:
    """Answers each POST with `answer(body)`, which gives a status and bytes. While `down`, with 503."""

    def __init__(self, answer=None):
        self.down, service = False, self
        if answer:
            self.answer = answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status, reply = (503, b"") if service.down else service.answer(body)
                self.send_response(status)
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Witness:
    def _make_key(self, folder, name):
        self._secret = ed25519.Ed25519PrivateKey.generate()
        self.key = Verifier(name, self._secret.public_key().public_bytes_raw(), COSIGNATURE)
        self.name, self.key_file = f"{name}+{self.key.key_id.hex()}", folder / f"{name}.vkey"
        self.key_file.write_text(f"{self.key}\n")

    @property
    def config(self):
        return f'[[publish.witnesses]]\nurl = "{self.url}"\nkey = "{self.key}"\n'


class SmallWitness(Service, _Witness):
    """A witness for tests without Go. It is itself tested against the protocol's vectors."""

    def __init__(self, folder, name="witness.example"):
        super().__init__()
        self._make_key(folder, name)
        self._logs, self._held, self._lock = {}, {}, threading.Lock()

    def trust(self, key):
        self._logs[key.name] = key

    def cosignature(self, text, seconds):
        signed = self._secret.sign(f"cosignature/v1\ntime {seconds}\n{text}".encode())
        return Signature(self.key.name, self.key.key_id, seconds.to_bytes(8) + signed)

    def answer(self, body):
        head, _, signed = body.decode().partition("\n\n")
        first, *proof = head.split("\n")
        old_size, checkpoint = int(first.removeprefix("old ")), Checkpoint.parse(signed)
        if checkpoint.origin not in self._logs:
            return 404, b""
        try:
            checkpoint.note.verify(self._logs[checkpoint.origin])
        except UnknownSignerError:
            return 403, b""
        if old_size > checkpoint.size:
            return 400, b""
        with self._lock:
            size, root = self._held.get(checkpoint.origin, (0, merkle.EMPTY_ROOT))
            if old_size != size:
                return 409, b"%d\n" % size
            try:
                merkle.check_consistency(size, root, checkpoint.size, checkpoint.root, [*map(base64.b64decode, proof)])
            except merkle.BadProofError:
                return 422, b""
            self._held[checkpoint.origin] = checkpoint.size, checkpoint.root
        return 200, str(self.cosignature(checkpoint.note.text, int(time.time()))).encode()


class LiteWitness(_Witness):
    """Torchwood's litewitness, with an ssh-agent of its own for the key."""

    def __init__(self, folder, name="witness.example"):
        self._make_key(folder, name)
        self._folder, self._database = folder, folder / f"{name}.db"

    def __enter__(self):
        program = go_build("witness", "filippo.io/torchwood/cmd/litewitness")
        with ExitStack() as running:
            agent = Path(running.enter_context(tempfile.TemporaryDirectory()), "agent")  # A socket's path is short.
            self._run(running, require("ssh-agent"), "-D", "-a", agent, stdout=subprocess.DEVNULL)
            eventually(agent.exists)
            secret = self._secret.private_bytes(PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption())
            subprocess.run([require("ssh-add"), "-q", "-"], input=secret, env={"SSH_AUTH_SOCK": agent}, check=True)
            with socket.create_server(("127.0.0.1", 0)) as free:
                address = free.getsockname()
            log = self._database.with_suffix(".log")
            options = {
                "-name": self.key.name,
                "-db": self._database,
                "-ssh-agent": agent,
                "-key": sha256(self.key.public_key).hexdigest(),
                "-listen": "{}:{}".format(*address),
            }
            arguments = [f"{option}={value}" for option, value in options.items()]
            self._run(running, program, *arguments, stderr=running.enter_context(log.open("wb")))
            eventually(lambda: _accepts(address))
            assert re.search(r'vkeys="?([^\s"]+)', log.read_text())[1] == str(self.key)
            self.url, self._running = f"http://{options['-listen']}", running.pop_all()
        self._keys = {}
        return self

    def __exit__(self, *_):
        self._running.close()

    def trust(self, key):
        def control(verb, *options):
            program = go_build("witness", "filippo.io/torchwood/cmd/witnessctl")
            command = [program, verb, "-db", self._database, "-origin", key.name, *options]
            subprocess.run(command, check=True, capture_output=True)

        if old := self._keys.get(key.name):
            control("del-key", "-key", str(old))
        else:
            control("add-log")
        control("add-key", "-key", str(key))
        self._keys[key.name] = key

    @staticmethod
    def _run(running, *command, **options):
        process = running.enter_context(subprocess.Popen(command, **options))
        running.callback(process.terminate)


def _accepts(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


class OpensslAuthority(Service):
    """`openssl ts` behind HTTP. Authorities made with the same arguments differ only in their keys."""

    def __init__(self, folder, name="Test stamps"):
        self._openssl, self._folder = require("openssl"), folder
        super().__init__()
        folder.mkdir()
        root_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
        root = _certificate(f"{name} root", root_key, f"{name} root", root_key, 1, x509.BasicConstraints(True, None))
        usage = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING])
        self.certificate = folder / "chain.pem"
        self.certificate.write_bytes(_certificate(name, key, f"{name} root", root_key, 2, usage) + root)
        (folder / "key.pem").write_bytes(
            key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        (folder / "tsa.conf").write_text(
            "[tsa]\ndefault_tsa = own\n[own]\nserial = serial\nsigner_cert = chain.pem\nsigner_key = key.pem\n"
            "signer_digest = sha256\ndigests = sha256\ndefault_policy = 2.999.1\n"
        )

    def config(self, pinned=None):
        return f'[publish.timestamps]\nurl = "{self.url}"\ncertificate = "{pinned or self.certificate}"\n'

    def answer(self, body):
        (self._folder / "query.tsq").write_bytes(body)
        command = [self._openssl, "ts", "-reply", "-config", "tsa.conf", "-queryfile", "query.tsq"]
        return 200, subprocess.run(command, cwd=self._folder, check=True, capture_output=True).stdout


def _certificate(subject, key, issuer, issuer_key, serial, extension):
    names = [x509.Name.from_rfc4514_string(f"CN={name}") for name in (issuer, subject)]
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(*names, key.public_key(), serial, now - day, now + day)
    return builder.add_extension(extension, critical=True).sign(issuer_key, hashes.SHA256()).public_bytes(PEM)
