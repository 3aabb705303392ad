import csv
import io
import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.support import otlp
from tests.support.graph import Work, declared, http, store_of, tool
from tests.support.receiver import cli

FORMULA = "=cmd|' /C calc'!A0\x1b[2J"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """The store, and a time between its two deliveries."""
    data = tmp_path_factory.mktemp("actions")
    web = {"action.path_template": "/v1/releases/{name}", "action.credential_ref": "ops-deploy"}
    store_of(
        data, Work("", {"root_run_id": "run_first"})(tool("publish")(tool("deploy")(declared("web", attributes=web))))
    )
    between = datetime.now(UTC)
    store_of(
        data,
        tool("restart")(declared("db", "timeout", {"action.host": "DB.internal", "action.port": 22})),
        tool(FORMULA)(declared("odd", "refused", {"action.host": "::1", "action.credential_ref": FORMULA})),
        Work("chat", {"gen_ai.operation.name": "chat"})(http("https://model.example/v1/chat")),
    )
    return data, between


def listed(store, *arguments):
    result = cli("actions", *arguments, "--format", "json", "--data", store[0])
    assert result.exit_code == 0, result.stderr
    return [row["action_id"] for row in json.loads(result.stdout)]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], ["odd", "db", "web"]),
        (["--limit", "1", "--offset", "1"], ["db"]),
        (["--limit", "0"], []),
        (["--host", "db.INTERNAL"], ["db"]),
        (["--host", "*.example:443"], ["web"]),
        (["--host", "[::1]:443"], ["odd"]),
        (["--host", "' OR true --(\\"], []),
        (["--path", "/v1/releases/web"], ["web"]),
        (["--path", "/v1/releases/{name}"], ["web"]),
        (["--path", "/v1/"], ["web"]),
        (["--path", "/v1/rel"], []),
        (["--run", "run_fi"], ["web"]),
        (["--credential", "ops-*"], ["web"]),
        (["--tool", "publish"], ["web"]),
        (["--tool", FORMULA], ["odd"]),
        (["--state", "timeout", "--state", "refused"], ["odd", "db"]),
        (["--state", "timeout", "--tool", "deploy"], []),
        (["--since", "2h", "--until", "2999-01-01", "--state", "completed"], ["web"]),
    ],
)
def test_filters(store, arguments, expected):
    assert listed(store, *arguments) == expected


def test_time_is_that_of_arrival(store):
    assert listed(store, "--since", store[1].isoformat()) == ["odd", "db"]
    assert listed(store, "--until", store[1].replace(tzinfo=None).isoformat()) == ["web"]


def test_model_calls_are_listed_on_request(store):
    assert len(listed(store, "--model-calls", "--host", "model.example")) == 1


def test_an_unknown_run_is_an_error(store):
    result = cli("actions", "--run", "run_other", "--data", store[0])
    assert (result.exit_code, result.stderr) == (2, "error: no run in the store has the id 'run_other'\n")


def test_senders_text_stays_text(store):
    table = cli("actions", "--data", store[0]).stdout
    assert "publish > deploy" in table
    assert "\x1b" not in table
    rows = list(csv.DictReader(io.StringIO(cli("actions", "--format", "csv", "--data", store[0]).stdout)))
    assert rows[0]["credential_ref"].startswith("'=cmd")


def test_queries_do_not_load_arrow(store):
    program = (
        "import sys; from sealspan.cli import main\n"
        "for words in (['actions', '--since', '1h', '--state', 'timeout'], ['findings'], ['why', 'web']):\n"
        "    main([*words, '--data', sys.argv[1]], standalone_mode=False)\n"
        "print({'pyarrow', 'numpy', 'pandas'} & sys.modules.keys())"
    )
    printed = subprocess.run([sys.executable, "-c", program, store[0]], capture_output=True, text=True, check=True)
    assert "action web: 1 action" in printed.stdout
    assert printed.stdout.endswith("set()\n")


def test_only_a_table_stops_early_and_it_says_so(store, monkeypatch):
    data, _ = store
    monkeypatch.setattr("sealspan.cli.commands.actions.ROWS_IN_A_TABLE", 2)
    first, rest = cli("actions", "--data", data), cli("actions", "--data", data, "--offset", "1")
    assert (len(first.stdout.splitlines()), "older ones" in first.stderr) == (4, True)
    assert (len(rest.stdout.splitlines()), rest.stderr) == (4, "")
    assert len(json.loads(cli("actions", "--data", data, "--format", "json").stdout)) == 3


def test_a_trace_stands_for_its_part_of_a_named_run(store):
    data, _ = store
    [web] = json.loads(cli("actions", "--data", data, "--format", "json", "--run", "run_first").stdout)
    assert json.loads(cli("actions", "--data", data, "--format", "json", "--run", web["trace_id"]).stdout) == [web]


@pytest.mark.parametrize("options", [["--since", "1h", "--until", "2h"], ["--host", "https://deploy.example"]])
def test_filters_that_cannot_match_do_not_pass_a_check(store, options):
    assert cli("findings", "--fail", "--data", store[0], *options).exit_code == 2


@pytest.mark.parametrize("path", ["/docs/résumé final/7", "/docs/r%C3%A9sum%C3%A9%20final", "/docs/résumé*"])
def test_a_path_matches_as_typed_and_as_sent(tmp_path, path):
    sent = otlp.action("act_1", {"action.path_template": "/docs/r%C3%A9sum%C3%A9%20final/{id}"})
    data = otlp.build_store(tmp_path, otlp.request(sent, otlp.action("act_2")))
    listed = json.loads(cli("actions", "--data", data, "--path", path, "--format", "json").stdout)
    assert [row["action_id"] for row in listed] == ["act_1"]
