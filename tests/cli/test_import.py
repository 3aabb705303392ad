import gzip
import json

import pyarrow as pa
import pytest

from sealspan.receiver.files import read_requests
from tests.support.otlp import action, request, span
from tests.support.receiver import Receiver, cli, query


def as_json(number, **options):
    one = {"traceId": "ab" * 16, "spanId": f"{number:016x}", "name": f"zoë {number}", "status": {}}
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [one]}]}]}, ensure_ascii=False, **options).encode()


def framed(*bodies):
    return b"".join(len(body).to_bytes(4) + body for body in bodies)


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


def run_import(tmp_path, files):
    for name, content in files.items():
        if content is not None:
            (tmp_path / name).write_bytes(content)
    result = cli("import", "--data", tmp_path / "data", *(tmp_path / name for name in files))
    return result, [row["name"] for row in query(tmp_path / "data", "select name from spans order by 1")]


LINES = as_json(1) + b"\n" + as_json(2) + b"\n"
PROTOBUF = [request(span(f"zoë {n}")) for n in (1, 2)]
FORMS = {
    "lines.jsonl": LINES,
    "lines.json": LINES,
    "windows.jsonl": b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n"),
    "unterminated.jsonl": b"\n" + LINES.rstrip(),
    "lines.jsonl.gz": gzip.compress(LINES),
    "rotated-and-gzipped": gzip.compress(LINES),
    "pretty.json": as_json(1, indent=2) + b"\n" + as_json(2, indent="\t"),
    "flush-left.json": as_json(1, indent=0) + b"\n" + as_json(2, indent=0),
    "run-together.json": as_json(1) + as_json(2) + b"\n",
    "joined-on-windows.json": b"\xef\xbb\xbf" + as_json(1, indent=2) + b"\xef\xbb\xbf" + as_json(2, indent=2),
    "single.pb": b"".join(PROTOBUF),
    "single.PB.gz": gzip.compress(b"".join(PROTOBUF)),
    "single.bin": b"".join(PROTOBUF),
    "exporter.pb": framed(*PROTOBUF),
    "each-compressed.pb": framed(*map(zstd, PROTOBUF)),
    "each-compressed.json": framed(zstd(as_json(1)), zstd(as_json(2))),
    "exporter.pb.zst": zstd(framed(PROTOBUF[0])) + zstd(framed(PROTOBUF[1])),
    "lines.jsonl.zst": zstd(LINES),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_spans(tmp_path, name):
    result, names = run_import(tmp_path, {name: FORMS[name]})
    assert (result.exit_code, names) == (0, ["zoë 1", "zoë 2"]), result.output
    assert run_import(tmp_path, {name: FORMS[name]})[0].stdout == "0 spans stored, 2 already there, 0 rejected\n"


def test_a_bare_nan_does_not_cost_the_request(tmp_path):
    attributes = b'"attributes": [{"key": "loss", "value": {"doubleValue": -Infinity}}], "status"'
    run_import(tmp_path, {"a.json": as_json(1).replace(b'"status"', attributes)})
    assert query(tmp_path / "data", "select attributes.loss from spans") == [{"loss": {"$double": "-Infinity"}}]


@pytest.mark.parametrize(
    ("bad_line", "cause"),
    [
        (as_json(9)[:-20], "truncated"),
        (b"do-not-echo", "not an OTLP trace request"),
        (b'{"resourceLogs":[{}]}', "only traces"),
        (b'{"resource_spans":[{}]}', "resourceSpans"),
        (b'{"other":"do-not-echo"}', "no resourceSpans"),
        (as_json(0), "1 spans were rejected"),
    ],
)
def test_a_bad_line_is_named_and_the_rest_kept(tmp_path, bad_line, cause):
    result, names = run_import(tmp_path, {"a.jsonl": b"\n".join([as_json(1), bad_line, as_json(2)])})
    assert (result.exit_code, names) == (2, ["zoë 1", "zoë 2"])
    assert result.stderr.startswith(f"{tmp_path}/a.jsonl:2: ")
    assert cause in result.stderr
    assert "do-not-echo" not in result.output


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("absent.json", None, "No such file"),
        ("empty.json", b"", "empty"),
        ("wide.json", as_json(9).decode().encode("utf-16"), "UTF-16"),
        ("cut.gz", gzip.compress(as_json(9))[:-9], "cut short"),
        ("cut.pb", framed(PROTOBUF[0])[:-3], f"cut short, so bytes 0 to {len(PROTOBUF[0])} were left out"),
        ("cut.zst", zstd(as_json(9))[:-9], "cut short"),
        ("cut-inside.pb", framed(zstd(PROTOBUF[0])[:-9]), "request 1: the compressed data is cut short"),
        ("swollen.pb", framed(zstd(bytes(65 << 20))), "larger than 64 MiB"),
        ("broken.pb", b"\n\xff\xff", "not an OTLP"),
        ("pretty.json", as_json(9, indent=1).replace(b'"name":', b'"name"'), "line 10"),
    ],
)
def test_a_bad_file_is_named_and_the_others_kept(tmp_path, name, content, cause):
    result, names = run_import(tmp_path, {name: content, "good.jsonl": LINES})
    assert (result.exit_code, names) == (2, ["zoë 1", "zoë 2"])
    assert name in result.stderr
    assert cause in result.stderr


def test_a_cut_gzip_keeps_every_whole_line(tmp_path):
    line = '{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"%032x","spanId":"%016x"}]}]}]}\n'
    (path := tmp_path / "cut.jsonl.gz").write_bytes(
        gzip.compress("".join(line % (n, n) for n in (1, 2, 3)).encode())[:-8]
    )
    result = cli("import", "--data", tmp_path / "data", path)
    assert (result.exit_code, "3 spans stored" in result.output, "cut.jsonl.gz:4" in result.output) == (2, True, True)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstd])
def test_a_request_over_the_limit_costs_only_itself(tmp_path, pack):
    (path := tmp_path / "spans").write_bytes(pack(framed(b"\n" * 5000, *PROTOBUF)))
    assert [item.request is not None for item in read_requests(path, limit=1000)] == [False, True, True]


def test_a_length_past_the_end_of_a_large_file_is_not_taken_for_a_large_request(tmp_path):
    (path := tmp_path / "spans").write_bytes(framed(PROTOBUF[0]) + b"torn" * 1000)
    *_, last = read_requests(path, limit=1000)
    assert (
        last.problem
        == f"no request starts here, so bytes {(start := len(PROTOBUF[0]) + 4)} to {start + 3999} were left out"
    )


LONGER = [request(*(span("zoë" * 9, id=n) for n in range(1, count))) for count in (2, 3, 5, 6)]
WRITTEN = {
    "proto": list(map(framed, LONGER)),
    "compressed": [framed(zstd(body)) for body in LONGER],
    "json": [as_json(number) + b"\n" for number in range(1, 5)],
}


@pytest.mark.parametrize("form", WRITTEN)
def test_a_write_torn_at_any_byte_costs_only_its_own_request(tmp_path, form):
    def read(*parts):
        (path := tmp_path / "spans").write_bytes(b"".join(parts))
        items = list(read_requests(path))
        return [list(item.request.resource_spans) for item in items if item.request], [i for i in items if i.problem]

    first, torn, *appended = WRITTEN[form]
    others, _ = read(first, *appended)
    assert len(others) == 3
    for length in range(1, len(torn.removesuffix(b"\n"))):
        requests, problems = read(first, torn[:length], *appended)
        assert (requests, len(problems)) == (others, 1), length


def test_frames_before_damage_to_the_compressed_file_are_kept(tmp_path):
    (path := tmp_path / "spans.pb.gz").write_bytes(gzip.compress(framed(*PROTOBUF))[:-8])
    assert [item.problem for item in read_requests(path)] == [None, None, "the compressed data is cut short or damaged"]


def test_a_torn_zstd_stream_keeps_its_whole_blocks(tmp_path):
    packed = zstd(b"".join(as_json(number) + b"\n" for number in range(1, 5001)))
    (path := tmp_path / "spans.jsonl.zst").write_bytes(packed[:-9])
    *kept, last = read_requests(path)
    assert len([item for item in kept if item.request]) > 4000
    assert last.problem == "the compressed data is cut short or damaged"


def test_import_beside_a_running_receiver_goes_by_its_rules(tmp_path):
    (path := tmp_path / "spans.pb").write_bytes(request(action("act_1", {"badge": "walnut", "gen_ai.prompt": "hi"})))
    with Receiver(tmp_path, '[redaction]\nmask_keys = ["badge"]') as receiver:
        refused = cli("import", path, "--data", receiver.data)
        assert (refused.exit_code, "give its --config" in refused.stderr) == (2, True)
        command = "import", path, "--data", receiver.data, "--config", receiver.config_file
        assert cli(*command).stdout == "1 spans stored, 0 already there, 0 rejected\n"
        assert cli(*command).stdout == "0 spans stored, 1 already there, 0 rejected\n"
        receiver.export(path.read_bytes())
    assert query(receiver.data, "select attributes.badge from spans") == [{"badge": "[REDACTED:secret]"}]
    assert query(receiver.data, "select action_id from records where kind = 'action'") == [{"action_id": "act_1"}]
    assert cli("scan", "walnut", "--data", receiver.data).exit_code == 0
    assert cli("verify", receiver.data, "--lake").exit_code == 0
