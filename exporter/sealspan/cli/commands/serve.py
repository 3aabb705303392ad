import os
from pathlib import Path

import click

from sealspan.cli.options import config_option, data_option
from sealspan.receiver import tuning


@click.command("serve")
@data_option
@config_option
@click.option("--grpc", metavar="HOST:PORT", help="Where to listen for OTLP/gRPC.  [default: 127.0.0.1:4317]")
@click.option("--http", metavar="HOST:PORT", help="Where to listen for OTLP/HTTP.  [default: 127.0.0.1:4318]")
def command(data: Path, config_file: Path | None, grpc: str | None, http: str | None) -> None:
    """Receive spans and executors' records.

    GET /readyz tells when it is ready. SIGTERM drains it.
    """
    # gRPC's own log lines can quote what a client sent.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    tuning.before_imports()
    from msgspec.structs import replace

    from sealspan.config import load_config
    from sealspan.config.values import Address
    from sealspan.layout import Layout
    from sealspan.receiver.server import serve

    config = load_config(config_file)
    addresses = {name: Address.parse(text) for name, text in {"grpc": grpc, "http": http}.items() if text is not None}
    serve(Layout(data), replace(config, receiver=replace(config.receiver, **addresses)))
