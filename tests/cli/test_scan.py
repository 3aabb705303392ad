import base64
import json
import os
import subprocess
import zipfile
from urllib.parse import quote, quote_plus

import pytest

from tests.support.receiver import SEALSPAN, cli
from tests.support.redaction import request_of

VALUE = 'mar"ma\\lade é/48 ~?>'
TRACE_ID, SPAN_ID = (b"t" * 16).hex(), (b"s" * 8).hex()
ACTION = {"edge_type": "external_action", "action.action_id": "act_1", "action.host": "a.example"}


def store_of(folder, attributes):
    (folder / "request.pb").write_bytes(request_of(attributes).SerializeToString())
    assert cli("import", folder / "request.pb", "--data", folder / "data").exit_code == 0
    return folder / "data"


def scan(*arguments, **options):
    result = cli("scan", *arguments, "--format", "json", **options)
    return result, json.loads(result.stdout or "[]")


def test_names_the_record_and_the_span_but_never_the_value(tmp_path):
    data = store_of(tmp_path, ACTION | {"action.account": "marmalade"})
    result, rows = scan("marmalade", "--data", data)
    assert result.exit_code == 1
    assert "marmalade" not in result.output
    places = {(*row["file"].split("/")[:2], row["place"].split()[0]): row for row in rows}
    in_journal, in_lake = places["journal", "0000000000000000.jsonl", "line"], places["lake", "spans", "column"]
    assert (
        (in_journal["trace_id"], in_journal["span_id"])
        == (in_lake["trace_id"], in_lake["span_id"])
        == (TRACE_ID, SPAN_ID)
    )
    assert in_journal["seq"] == places["lake", "records", "column"]["seq"] == int(in_journal["place"].split()[1]) - 1


def test_a_redacted_secret_is_not_found(tmp_path):
    result, rows = scan("marmalade", "--data", store_of(tmp_path, ACTION | {"password": "marmalade"}))
    assert (result.exit_code, rows) == (0, [])
    assert "not found in" in result.stderr


@pytest.mark.parametrize(
    ("stored", "form"),
    [
        (VALUE, "escaped"),
        (json.dumps(json.dumps(VALUE)), "escaped"),
        (quote(VALUE), "escaped"),
        (quote(quote_plus(VALUE)).replace("%2B", "+").lower(), "escaped"),
        (VALUE.encode(), "base64"),
        (base64.b64encode(f"a{VALUE}.".encode()).decode(), "base64"),
        (base64.urlsafe_b64encode(f"user:{VALUE}".encode()).decode(), "base64"),
        (VALUE.encode().hex().upper(), "hex"),
    ],
)
def test_finds_other_forms_inside_parquet(tmp_path, stored, form):
    _, rows = scan("--data", store_of(tmp_path, {"note": stored}), input=VALUE + "\r\n")
    assert [(row["place"], row["form"]) for row in rows] == [("column attributes", form)]


def test_finds_a_span_that_a_crash_left_in_the_write_ahead_log(receiver):
    assert receiver.post(request_of({"note": "marmalade"}).SerializeToString()).status == 200
    receiver.kill()
    _, rows = scan("marmalade", "--data", receiver.data)
    assert {(row["trace_id"], row["span_id"]) for row in rows} == {(TRACE_ID, SPAN_ID)}


def test_searches_files_that_no_query_reads(tmp_path):
    data = store_of(tmp_path, {"note": "marmalade"})
    (holder,) = scan("marmalade", "--data", data)[1]
    (data / holder["file"]).rename(data / "lake/retired.tmp")
    (data / "journal/set-aside").mkdir(exist_ok=True)
    (data / "journal/set-aside/torn").write_bytes(b'\n\n{"body":{"a":"marmalade')
    _, rows = scan("marmalade", "--data", data)
    assert {(row["file"], row["place"]) for row in rows} == {
        ("lake/retired.tmp", "column attributes"),
        ("journal/set-aside/torn", "line 3"),
    }


def test_a_file_that_cannot_be_searched_is_no_all_clear(tmp_path):
    data = store_of(tmp_path, {"a": "b"})
    (data / "lake/cut.parquet").write_bytes(b"PAR1 and no footer")
    result, _ = scan("marmalade", "--data", data)
    assert result.exit_code == 2
    assert "not searched: lake/cut.parquet" in result.stderr


def test_searches_a_zip_with_its_parquet_decoded(tmp_path):
    data = store_of(tmp_path, ACTION | {"action.account": "marmalade"})
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w", zipfile.ZIP_DEFLATED) as bundle:
        for path in data.rglob("*.*"):
            bundle.write(path, path.relative_to(data))
    result, rows = scan("marmalade", "--bundle", tmp_path / "bundle.zip")
    assert result.exit_code == 1
    assert sorted(rows, key=str) == sorted(scan("marmalade", "--data", data)[1], key=str)


def test_a_value_that_is_an_id_is_not_printed_either(tmp_path):
    result, rows = scan(TRACE_ID, "--data", store_of(tmp_path, ACTION))
    assert rows
    assert TRACE_ID not in result.output


def test_bad_input_names_its_cause(tmp_path):
    data = store_of(tmp_path, {"a": "b"})
    for arguments, cause in [
        (("--data", data), "must be 1 to"),
        (("x", "--data", tmp_path / "absent"), "there is no store"),
        (("x", "--bundle", tmp_path / "request.pb"), "is not a bundle"),
    ]:
        result = cli("scan", *arguments, input="\n")
        assert (result.exit_code, cause in result.stderr) == (2, True)


def test_a_value_is_found_where_the_journal_holds_it_in_lower_case(tmp_path):
    data = store_of(tmp_path, ACTION | {"action.host": "MarmaLade.example:81"})
    _, rows = scan("MarmaLade", "--data", data)
    assert [row["form"] for row in rows if row["file"].startswith("journal/")] == ["lower case"]


@pytest.mark.parametrize(
    ("saved", "exit_code"),
    [
        ("Zoë Müller \r\n".encode("utf-8-sig"), 1),
        ("not-there\r\nZoë Müller\r\n".encode(), 1),
        (b"not-there\r\nnor-this\r\n", 0),
        ("Zoë Müller".encode("cp1252"), 2),
        ("marmalade".encode("utf-16"), 2),
        ("marmalade".encode("utf-16-le"), 2),
        (b" \n", 2),
    ],
)
def test_a_value_as_people_save_it_is_never_falsely_gone(tmp_path, saved, exit_code):
    data = store_of(tmp_path, {"note": "Zoë Müller likes marmalade"})
    assert scan("--data", data, input=saved)[0].exit_code == exit_code


def test_the_locale_makes_no_difference(tmp_path):
    command = [*SEALSPAN, "scan", "--data", store_of(tmp_path, {"note": "Zoë"})]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = subprocess.run(command, input="Zoë".encode(), env=ascii_only, capture_output=True, timeout=60)
    assert b"the value is in 1 place" in result.stderr


def test_searches_a_directory_of_shards(tmp_path):
    (fleet := tmp_path / "fleet").mkdir()
    store_of(tmp_path, {"note": "marmalade"}).rename(fleet / "shard=a")
    _, rows = scan("marmalade", "--data", fleet)
    assert [row["file"].split("/")[:3] for row in rows] == [["shard=a", "lake", "spans"]]
