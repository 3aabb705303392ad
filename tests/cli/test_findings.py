import json

import pytest

from tests.support.graph import Work, declared, http, store_of
from tests.support.otlp import build_store
from tests.support.receiver import cli


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    stock = [Work()(http(f"https://{host}/", client="requests")) for host in ("a.example", "a.example", "b.example")]
    return store_of(tmp_path_factory.mktemp("findings"), Work()(declared("lost", "sent")), *stock)


@pytest.mark.parametrize(
    ("arguments", "found", "status"),
    [
        ([], [("no_outcome", 1), ("opaque_client", 3)], 0),
        (["--fail", "--since", "1h"], [("no_outcome", 1), ("opaque_client", 3)], 1),
        (["--fail", "--host", "a.example"], [("opaque_client", 2)], 0),
        (["--fail", "--kind", "opaque_client"], [("opaque_client", 3)], 1),
        (["--fail", "--until", "1h"], [], 0),
    ],
)
def test_filters_and_exit_status(data, arguments, found, status):
    result = cli("findings", *arguments, "--format", "json", "--data", data)
    assert [(row["kind"], row["occurrences"]) for row in json.loads(result.stdout)] == found
    assert result.exit_code == status


def test_the_table(data):
    shown = cli("findings", "--data", data).stdout
    assert "POST deploy.example:443 was sent, and no outcome is recorded: it may have escaped" in shown
    assert "(3 actions)" in shown


def test_an_empty_store_is_fine_and_a_missing_one_is_not(tmp_path):
    assert cli("findings", "--fail", "--data", build_store(tmp_path / "empty")).exit_code == 0
    assert cli("findings", "--fail", "--data", tmp_path / "absent").exit_code == 2
