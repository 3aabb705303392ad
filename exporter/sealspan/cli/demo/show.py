"""Sets the stage, plays the release, and then asks the questions that a user would."""

import json
import os
import re
import secrets
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from sealspan import disk, durable
from sealspan.boundary.approver import Approvals
from sealspan.boundary.executor import default_executor
from sealspan.cli.demo import agent
from sealspan.cli.demo.release import Release
from sealspan.cli.demo.target import serving_target
from sealspan.errors import CheckFailedError, SealspanError
from sealspan.journal.note import Signer

SEALSPAN = [sys.executable, "-m", "sealspan"]
QUERY = "select tool_chain, path_template, approval, attempts, state, run_trust from actions order by started_at"
_LISTENING = re.compile(r"gRPC on (\S+), HTTP on (\S+);")


def play(data: Path | None) -> None:
    with tempfile.TemporaryDirectory(prefix="sealspan-demo-") as scratch:
        store, approver = data or Path(scratch, "store"), Signer.generate("release-approver")
        config = _claim(store, approver)
        _isolate(Path(scratch))
        with _serving(store, config), serving_target() as target, Approvals() as approvals, default_executor():
            _heading("An agent releases a service, and four things go wrong")
            tracing = agent.start_tracing("release-agent")
            release = Release(target, approvals, approver, lambda line: click.echo(f"- {line}"))
            run_id = release.play()
            tracing.shutdown()
        _ask(store, "What did agents do?", "sql", QUERY)
        _ask(store, "Who caused the deploy, who approved it, and did it run?", "why", release.deploy_action_id)
        _ask(store, "What needs a look?", "findings")
        _ask(store, "Has the evidence been altered?", "verify")
    if data:
        click.echo(f"\nThe store is yours to explore. Try: sealspan why {run_id} --data {shlex.quote(str(data))}")
    else:
        click.echo("\nTo keep the store and explore it, run: sealspan demo --data DIR")


def _claim(store: Path, approver: Signer) -> Path:
    """Write the demo's config into the store. A journal keeps everything, so a real one is never used."""
    config = store / "demo.toml"
    if disk.is_dir(store) and any(store.iterdir()) and not disk.exists(config):
        raise SealspanError(f"{store} is not empty, and is not a demo's store: give the demo a new directory")
    durable.make_directory(store)
    rules = '[[approvals.rules]]\ncredentials = ["deploy-token"]\n'
    config.write_text(f"[approvals]\napprovers = [{json.dumps(str(approver.verifier))}]\n\n{rules}", encoding="utf-8")
    return config


def _isolate(scratch: Path) -> None:
    """The user's own endpoints, tokens, samplers and proxies have no part in this."""
    for name in [name for name in os.environ if name.startswith(("OTEL_", "SEALSPAN_"))]:
        del os.environ[name]
    os.environ.update(no_proxy="*", SEALSPAN_SPOOL=str(scratch / "spool"))
    os.environ[agent.TOKEN_VARIABLE] = secrets.token_urlsafe()


@contextmanager
def _serving(store: Path, config: Path) -> Iterator[None]:
    addresses = ["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    command = [*SEALSPAN, "serve", "--data", str(store), "--config", str(config), *addresses]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as receiver:
        try:
            assert receiver.stderr
            said = ""
            while not (listening := _LISTENING.search(said)):
                if not (line := receiver.stderr.readline()):
                    raise SealspanError(f"the demo's receiver did not start:\n{said.strip()}")
                said += line
            os.environ.update(SEALSPAN_ENDPOINT=listening[1], OTEL_EXPORTER_OTLP_ENDPOINT=f"http://{listening[2]}")
            yield
        finally:
            receiver.terminate()
            receiver.communicate()


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _ask(store: Path, question: str, *arguments: str) -> None:
    _heading(question)
    click.echo(f"$ sealspan {shlex.join(arguments)}")
    if status := subprocess.run([*SEALSPAN, *arguments, "--data", str(store)]).returncode:
        raise (CheckFailedError if status == 1 else SealspanError)(f"`sealspan {arguments[0]}` failed")
