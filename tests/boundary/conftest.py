import os

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.boundary.support import Audit, http_target, policy


@pytest.fixture(autouse=True)
def _no_ambient_receiver(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OTEL_", "SEALSPAN_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="session")
def audit(tmp_path_factory):
    """One receiver for all the tests that do not stop it. Whatever they did, its journal must verify."""
    config = '[access]\nlocal_rights = ["send", "execute", "approve", "read", "vouch"]\n' + policy()
    with Audit(tmp_path_factory.mktemp("audit"), config) as running:
        yield running
        running.verify()


@pytest.fixture
def own_audit(tmp_path):
    with Audit(tmp_path, policy()) as running:
        yield running
    running.verify()


@pytest.fixture
def executor(audit):
    with audit.executor() as connected:
        yield connected


@pytest.fixture(scope="session")
def _targets(tmp_path_factory):
    with http_target(tmp_path_factory.mktemp("a")) as first, http_target(tmp_path_factory.mktemp("b")) as second:
        yield first, second


@pytest.fixture
def site(_targets):
    return _targets[0]()


@pytest.fixture
def other_site(_targets):
    return _targets[1]()


@pytest.fixture(scope="session")
def _provider(audit):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"http://{audit.http}/v1/traces")))
    yield provider
    provider.shutdown()


@pytest.fixture
def traced(_provider, monkeypatch):
    """The real SDK in this process, for one test: `set_tracer_provider` could not be undone."""
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", _provider)
