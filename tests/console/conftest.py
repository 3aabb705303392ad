import pytest

from sealspan.journal.keys import save_signer
from tests.boundary.support import APPROVER, Audit, http_target, policy
from tests.console.support import batch, console_on, hostile, release
from tests.support.graph import store_of


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return store_of(tmp_path_factory.mktemp("console") / "data", batch(100), release(), hostile())


@pytest.fixture(scope="session")
def console(store):
    with console_on(store) as running:
        yield running


@pytest.fixture(scope="session")
def audit(tmp_path_factory):
    with Audit(tmp_path_factory.mktemp("audit"), policy()) as running:
        yield running
        running.verify()


@pytest.fixture(scope="session")
def approver_key(tmp_path_factory):
    save_signer(path := tmp_path_factory.mktemp("key") / "approver.key", APPROVER)
    return path


@pytest.fixture(scope="session")
def approver(audit, approver_key):
    with console_on(audit.data, "--approver-key", approver_key, "--endpoint", audit.grpc) as running:
        yield running


@pytest.fixture
def executor(audit, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with audit.executor() as connected:
        yield connected


@pytest.fixture(scope="session")
def _target(tmp_path_factory):
    with http_target(tmp_path_factory.mktemp("target")) as sites:
        yield sites


@pytest.fixture
def site(_target):
    return _target()
