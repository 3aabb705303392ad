import csv
import io
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pyarrow.parquet
import pytest

from tests.support.otlp import action, build_store, request, span
from tests.support.receiver import SEALSPAN, cli, eventually

HOSTILE = '=HYPERLINK("x")\x1b[2J\u202e\x9b\nnext'


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    attributes = {"big": 2**63 - 1, "nan": float("nan"), "raw": b"\x00\x01", "list": [1, "a", None]}
    return build_store(tmp_path_factory.mktemp("store") / "it's [odd] *", request(span(HOSTILE, attributes)))


def test_json_is_strict_exact_and_inert(data):
    text = cli(
        "sql", "--data", data, "select name, name, attributes, 'nan'::double f from spans", "--format=json"
    ).stdout
    attributes = {"big": 2**63 - 1, "nan": {"$double": "NaN"}, "raw": {"$bytes": "AAE="}, "list": [1, "a", None]}
    assert json.loads(text) == [{"name": HOSTILE, "name_1": HOSTILE, "attributes": attributes, "f": None}]
    assert text.isascii()


def test_a_table_cannot_drive_the_terminal(data):
    table = cli("sql", "--data", data, "select name from spans").stdout
    assert table.splitlines()[2] == r'=HYPERLINK("x")\x1b[2J\u202e\x9b\nnext'


def test_csv_holds_no_formula_and_keeps_numbers(data):
    text = cli("sql", "--data", data, "select name, -5 n, ' @a' t, null z from spans", "--format=csv").stdout
    assert list(csv.reader(io.StringIO(text)))[1] == ['\'=HYPERLINK("x")\\x1b[2J\\u202e\\x9b\nnext', "-5", "' @a", ""]


def test_parquet_output_and_the_store_from_the_environment(data, tmp_path, monkeypatch):
    monkeypatch.setenv("SEALSPAN_DATA", str(data))
    assert cli("sql", "-", "-o", tmp_path / "out.parquet", input="select name from spans;").exit_code == 0
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == [{"name": HOSTILE}]


@pytest.mark.parametrize(("output_format", "text"), [("json", "[]\n"), ("csv", "name\n")])
def test_no_rows(data, output_format, text):
    assert cli("sql", "--data", data, "select name from spans limit 0", "--format", output_format).stdout == text


def test_what_cannot_run_exits_2_with_the_cause(data, tmp_path):
    result = cli("sql", "--data", data, "select nme from spans")
    assert (result.exit_code, "nme" in result.stderr) == (2, True)
    for command in (["sql", "select 1"], ["checkpoint"], ["keys", "public"], ["rebuild"]):
        result = cli(*command, "--data", tmp_path / "nowhere")
        assert (result.exit_code, "there is no store" in result.stderr) == (2, True)
    assert not (tmp_path / "nowhere").exists()


def test_help_loads_neither_duckdb_nor_arrow():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sealspan", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "verify" in result.stdout
    assert "click" in loaded
    assert not loaded & {"duckdb", "pyarrow", "grpc"}


def test_ctrl_c_ends_a_query_at_once(data):
    endless = "select count(*) from range(1000000000000)"
    restore = partial(signal.signal, signal.SIGINT, signal.default_int_handler)  # A test run may have it ignored.
    with subprocess.Popen([*SEALSPAN, "sql", "--data", data, endless], preexec_fn=restore) as process:
        try:
            stat = Path(f"/proc/{process.pid}/stat")
            eventually(lambda: int(stat.read_text().split()[13]) > 150)  # Ticks of CPU: well into the query.
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 130
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("command", "status"), [(["sql", "from spans"], 0), (["scan", "HYPERLINK"], 141), (["verify"], 141)]
)
def test_a_closed_pipe_never_passes_for_a_check_that_passed(data, command, status):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as closed:
        unbuffered = os.environ | {"PYTHONUNBUFFERED": "1"}
        assert subprocess.run([*SEALSPAN, *command, "--data", data], stdout=closed, env=unbuffered).returncode == status


def test_a_token_that_does_not_fit_leaves_the_config_as_it_was(tmp_path):
    (config := tmp_path / "sealspan.toml").write_text(before := "[access]\ncallers = []\n")
    result = cli("token", "agent", "--config", config)
    assert (result.exit_code, result.stdout, config.read_text()) == (2, "", before)


def test_output_is_utf_8_in_any_locale(tmp_path):
    data = build_store(tmp_path, request(action("zoë")))
    command, ascii_only = [*SEALSPAN, "actions", "--data", data], os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "zoë" in subprocess.check_output(command, env=ascii_only).decode()


def test_output_goes_through_a_link_or_a_pipe_and_harms_no_neighbour(data, tmp_path):
    (tmp_path / "link.csv").symlink_to("target.csv")
    (tmp_path / "plain.csv.tmp").write_text("mine")
    os.mkfifo(tmp_path / "pipe.csv")
    with os.fdopen(os.open(tmp_path / "pipe.csv", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        for name in ("link.csv", "plain.csv", "pipe.csv"):
            assert cli("sql", "--data", data, "select 1 n", "-o", tmp_path / name).exit_code == 0
        assert pipe.read() == (tmp_path / "target.csv").read_text() == (tmp_path / "plain.csv").read_text() == "n\n1\n"
    assert (tmp_path / "plain.csv.tmp").read_text() == "mine"
    assert cli("sql", "--data", data, "-- why\nselect 1 n", "-o", "-", "--format", "csv").stdout == "n\n1\n"


@pytest.mark.parametrize(("name", "cause"), [("rows.csv.gz", "writes no .gz files"), ("no/a.csv", "no directory")])
def test_an_output_that_cannot_be_written_as_named_is_refused(data, tmp_path, name, cause):
    result = cli("sql", "--data", data, "select 1", "-o", tmp_path / name)
    assert (result.exit_code, cause in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_a_lake_that_cannot_be_read_is_not_taken_for_an_empty_one(tmp_path):
    store = build_store(tmp_path / "data", request(span())).rename(tmp_path / os.fsdecode(b"caf\xe9"))
    result = cli("verify", store, "--lake")
    assert (result.exit_code, "not a UTF-8 path" in result.stderr) == (2, True)
    (store.rename(tmp_path / "data") / "lake/manifest.json").write_text("{}")
    assert "manifest.json is damaged" in cli("sql", "--data", tmp_path / "data", "from spans").stderr


def test_an_approvers_key_gets_its_directory_made(tmp_path):
    assert cli("approvals", "keygen", "release-approver", "-o", tmp_path / "keys/approver.key").exit_code == 0
    assert (tmp_path / "keys/approver.key").is_file()
