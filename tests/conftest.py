import pytest
from hypothesis import HealthCheck, settings

from tests.support.receiver import Receiver

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    for name in ("SEALSPAN_DATA", "SEALSPAN_CONFIG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def receiver(tmp_path):
    """A real `sealspan serve` on a new store."""
    with Receiver(tmp_path) as running:
        yield running


def pytest_make_parametrize_id(val, argname):
    """Bytes make unreadable ids, and gzip's hold the time, so that parallel workers could disagree on them."""
    return argname if isinstance(val, bytes) else None
