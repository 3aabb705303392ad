import pytest

from tests.evidence.support import key_file, release_store


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """Shared: copy it before changing it."""
    return release_store(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def key(release):
    return key_file(release)
