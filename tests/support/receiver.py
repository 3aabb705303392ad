"""A real `sealspan serve` process, and the command line on its store."""

import http.client
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import grpc
from click.testing import CliRunner

from sealspan.cli import main

SEALSPAN = [sys.executable, "-m", "sealspan"]
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


def cli(*arguments, input=None):
    """Run a command in this process, which saves starting Python. Gives exit_code, stdout and stderr."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], input=input, catch_exceptions=False)


def query(data, sql):
    result = cli("sql", sql, "--format", "json", "--data", data)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.05)
    return result


class Receiver:
    """Keeps its ports across restarts. `config` is the text of a config file."""

    def __init__(self, folder: Path, config: str | None = None, *, prefix=(), env=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.data, self.log, self.config_file = folder / "data", folder / "serve.log", folder / "sealspan.toml"
        if config is not None:
            self.config_file.write_text(config)
        self.grpc = self.http = "127.0.0.1:0"
        self.prefix, self.env, self.process = list(prefix), env, None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.stop()

    def command(self):
        config = ["--config", self.config_file] if self.config_file.exists() else []
        return [
            *self.prefix,
            *SEALSPAN,
            "serve",
            "--data",
            self.data,
            "--grpc",
            self.grpc,
            "--http",
            self.http,
            *config,
        ]

    def start(self):
        offset = self.log.stat().st_size if self.log.exists() else 0
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, env=self.env)

        def listening():
            text = self.log.read_bytes()[offset:].decode()
            found = re.search(r"gRPC on (\S+), HTTP on (\S+);", text)
            assert found or self.process.poll() is None, f"the receiver exited {self.process.returncode}: {text}"
            return found

        self.grpc, self.http = eventually(listening, 60).groups()
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait(60)

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection(self.http, timeout=60)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def post(self, body, content_type="application/x-protobuf", **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.request("POST", "/v1/traces", body, {"Content-Type": content_type, **named})

    def export(self, body, **options):
        with grpc.insecure_channel(self.grpc) as channel:
            return channel.unary_unary(EXPORT)(body, timeout=60, **options)

    def metric(self, sample):
        page = self.request("GET", "/metrics").body.decode()
        found = re.search(rf"^{re.escape(sample)} (\S+)$", page, re.MULTILINE)
        return float(found[1]) if found else 0

    def settle(self):
        """Wait until queries see all that was acknowledged."""
        eventually(lambda: self.metric("sealspan_lake_lag_seconds") == 0)

    def run(self, *arguments, **options):
        return cli(*arguments, "--data", self.data, **options)

    def sql(self, sql):
        return query(self.data, sql)
