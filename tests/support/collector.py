"""A real OpenTelemetry Collector, certificates and tokens for its receivers, and a steady load."""

import itertools
import json
import os
import socket
import subprocess
import threading
from contextlib import suppress

import grpc
import trustme

from tests.support.otlp import action, request, span, span_hex
from tests.support.receiver import EXPORT, cli, eventually
from tests.support.tools import ROOT, go_build

CONFIGS = ROOT / "collector-config"
TLS = '[tls]\ncert_file = "server.pem"\nkey_file = "server.key"\n'


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in sockets]
    for listener in sockets:
        listener.close()
    return ports


def issue_certificates(*folders):
    """Put ca.pem, and server.* and client.* that it signed, in each folder."""
    authority = trustme.CA()
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        for name, subject in {"server": "127.0.0.1", "client": "client.example"}.items():
            issued = authority.issue_cert(subject, "localhost")
            issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
            issued.private_key_pem.write_to_path(folder / f"{name}.key")


def add_token(receiver, name):
    result = cli("token", name, "--config", receiver.config_file)
    assert result.exit_code == 0, result.stderr
    return result.stdout.strip()


class Process:
    """A server on loopback. Subclasses give `command`, `env`, `log` and `is_ready`."""

    process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=self.env, cwd=self.log.parent)

        def started():
            assert self.process.poll() is None, self.log.read_text()
            return self.is_ready()

        try:
            eventually(started, 90)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait(60)


class Collector(Process):
    """Runs a config file as it stands, with its variables set. Keeps its ports across restarts."""

    def __init__(self, folder, config_file, **variables):
        folder.mkdir(parents=True, exist_ok=True)
        self.grpc, self.http = (f"127.0.0.1:{port}" for port in free_ports(2))
        self.log = folder / "collector.log"
        (quiet := folder / "quiet.yaml").write_text("service: {telemetry: {metrics: {level: none}}}")
        self.command = [go_build("collector"), "--config", config_file, "--config", quiet]
        variables |= {"COLLECTOR_GRPC": self.grpc, "COLLECTOR_HTTP": self.http, "SEALSPAN_QUEUE_DIR": folder / "queue"}
        self.env = os.environ | {name: str(value) for name, value in variables.items()}

    def is_ready(self):
        return "Everything is ready" in self.log.read_text()

    def export(self, body):
        with grpc.insecure_channel(self.grpc) as channel:
            channel.unary_unary(EXPORT)(body, timeout=60)


class FileBackend(Collector):
    """A Collector that writes what it receives to `output`. `server` holds further settings of its receivers."""

    def __init__(self, folder, server=None, **exporter):
        super().__init__(folder, folder / "config.yaml")
        self.output = folder / "traces"
        protocols = {name: {"endpoint": getattr(self, name), **(server or {})} for name in ("grpc", "http")}
        config = {
            "receivers": {"otlp": {"protocols": protocols}},
            "exporters": {"file": {"path": str(self.output), "flush_interval": "50ms", **exporter}},
            "service": {"pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["file"]}}},
        }
        (folder / "config.yaml").write_text(json.dumps(config))

    def span_ids(self):
        whole_lines = self.output.read_text().split("\n")[:-1]
        groups = (group for line in whole_lines for group in json.loads(line)["resourceSpans"])
        return [one["spanId"] for group in groups for scope in group["scopeSpans"] for one in scope["spans"]]


class Load:
    """Sends batches of 20 runs, each a tool call and its action, and notes which were acknowledged."""

    MAX_BATCHES = 3000

    def __init__(self, collector):
        self.span_ids, self.action_ids = set(), set()
        self._collector, self._stopping = collector, threading.Event()
        self._thread = threading.Thread(target=self._send)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def wait_for_more(self, batches=20):
        target = len(self.action_ids) + 20 * batches
        eventually(lambda: len(self.action_ids) >= target, 60)

    def _send(self):
        numbers = itertools.count(1)
        for _ in range(self.MAX_BATCHES):
            if self._stopping.wait(0.02):
                return
            runs = list(itertools.islice(numbers, 20))
            with suppress(grpc.RpcError):
                self._collector.export(request(*itertools.chain.from_iterable(map(_run, runs))))
                self.span_ids |= {span_hex(2 * number + part) for number in runs for part in (0, 1)}
                self.action_ids |= {f"act-{number}" for number in runs}


def _run(number):
    trace = number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % (1 << 128)  # Spread out, as samplers expect.
    tool = span("execute_tool release", {"db.password": "planted-secret"}, trace=trace, id=2 * number)
    return tool, action(f"act-{number}", trace=trace, id=2 * number + 1, parent=2 * number)
