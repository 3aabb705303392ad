import json
from pathlib import Path

from tests.support.receiver import cli, query
from tests.support.redaction import request_of

CASES = Path(__file__).parents[1] / "data/cases"
URLS = CASES / "c07-urls.json"


def saved(folder, request):
    path = folder / "request.pb"
    path.write_bytes(request.SerializeToString())
    return path


def test_shows_what_would_be_stored_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("redact", URLS)
    assert result.exit_code == 0
    assert "  attributes.cache.endpoint = redis://[REDACTED:userinfo]@cache-slate.example:6379/0\n" in result.stdout
    assert "reports-edge.example" in result.stdout
    assert "fake-" not in result.output
    assert result.stderr == "spans: 1 redacted, 0 clean, 0 rejected; markers: 3 query, 2 userinfo, 1 secret\n"
    assert list(tmp_path.iterdir()) == []


def test_changed_leaves_out_the_rest():
    result = cli("redact", "--changed", URLS, CASES / "c12-harmless-digits.json")
    assert "cache.endpoint" in result.stdout
    assert "reports-edge.example" not in result.stdout
    assert "outbound call" not in result.stdout


def test_the_preview_is_what_an_import_stores(tmp_path):
    assert cli("import", URLS, "--data", tmp_path).exit_code == 0
    (previewed,) = json.loads(cli("redact", URLS, "--format", "json").stdout)
    (stored,) = query(tmp_path, "select span_id, attributes, redaction from spans")
    assert stored == {name: previewed[name] for name in stored}


def test_honours_the_config(tmp_path):
    config = tmp_path / "sealspan.toml"
    config.write_text("[redaction]\nmask_keys = ['server.*']\nmask_patterns.report = 'week(ly)'\n")
    shown = cli("redact", URLS, "--config", config).stdout
    assert "server.address = [REDACTED:secret]" in shown
    assert "/v2/week[REDACTED:report]" in shown


def test_a_bad_pattern_is_named(tmp_path):
    config = tmp_path / "sealspan.toml"
    config.write_text("[redaction.mask_patterns]\nstaff = '(E'\n")
    result = cli("redact", URLS, "--config", config)
    assert result.exit_code == 2
    assert "mask_patterns.staff is not an RE2 pattern" in result.stderr


def test_an_unreadable_file_is_named_and_the_rest_shown(tmp_path):
    result = cli("redact", tmp_path / "absent.json", URLS)
    assert result.exit_code == 2
    assert "absent.json: No such file" in result.stderr
    assert "download report" in result.stdout


def test_senders_text_cannot_drive_the_terminal(tmp_path):
    result = cli("redact", saved(tmp_path, request_of({"a\x1b[2J": "b\x1b]0;c\x07"}, name="d\x1b[H")))
    assert "a\\x1b[2J = b\\x1b]0;c\\x07" in result.stdout
    assert "\x1b" not in result.stdout
