"""A store with some of everything, and bundles taken apart and put together again."""

import json
import zipfile
from hashlib import sha256

from sealspan import executor_pb2 as pb
from sealspan.journal.reader import JournalReader
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import Erase, RotateKey, Targets
from tests.boundary.support import APPROVER, policy
from tests.receiver.executor.conftest import Service
from tests.support.otlp import action, send, span, trace_hex
from tests.support.receiver import cli

# Line separators, a decomposed accent, a character beyond 16 bits, a bidi override, a control, and JSON's own marks.
AWKWARD = 'e\u0301 \u2028\u2029\x85 \U0001f680 \ufb33 \u202e \x01\x7f "envelope":{ \\ /'
OTHERS_TEXT = "belongs-to-billing"


def release_store(folder, origin="example.com/audit"):
    """The run `release`, in trace 1, has an approved send, a revoked plan, an erased action, and two flushes.

    The run `billing` has trace 2, and names a span of trace 1 as a parent. The key is rotated half way.
    """
    service = Service(folder).start(f'[journal]\norigin = "{origin}"\n{policy()}')
    try:
        store, run = service.store, {"root_run_id": "release"}
        send(
            store,
            span("agent", run, id=1),
            span(f"deploy {AWKWARD}", {"gen_ai.tool.name": "deploy"}, id=2, parent=1),
            action("notify", {"action.path_template": f"/{AWKWARD}"}, id=3, parent=2),
            action("leaky", id=4, parent=1),
            span(OTHERS_TEXT, {"root_run_id": "billing"}, id=20, parent=2),
            action("forged", {"action.host": OTHERS_TEXT}, id=21, parent=20),
            *(span(OTHERS_TEXT, {"root_run_id": "billing"}, trace=trace, id=30) for trace in (2, 3, 4)),
            action("invoice", {"action.host": OTHERS_TEXT}, trace=2, id=31, parent=30),
        )
        store.flush()
        plans = [service.plan(), service.plan()]
        for number, plan in enumerate(plans, 5):
            ids = {"trace_id": trace_hex(1), "span_id": f"{number:016x}", "parent_span_id": f"{2:016x}"}
            plan.call.origin.CopyFrom(pb.Origin(**ids, **run))
            plan.call.preview.impact = AWKWARD
        plans[0].decided().begin()
        service.call("Finish", plans[0].outcome())
        carry_out(store, RotateKey())
        service.approvals.revoke(plans[1].decided().request(), APPROVER)
        send(store, span("summary", id=7, parent=1))
        carry_out(store, Erase(Targets(actions=("leaky",)), "security", "a password in its path"))
        store.flush()
    finally:
        service.stop()
    return service.layout.root


def key_file(data, path=None):
    path = path or data.with_suffix(".vkey")
    path.write_text(f"{JournalReader(data / 'journal').history.keys[0][1]}\n")
    return path


def export(data, path, *options, report=False):
    result = cli("export", "--data", data, "-o", path, *options, *([] if report else ["--no-report"]))
    assert result.exit_code == 0, result.output
    return path


def verify(*arguments):
    """The verdict's lines by name, with the exit status under `exit` and any error under `error`."""
    result = cli("verify", *arguments, "--format", "json")
    return {**json.loads(result.stdout or "{}"), "exit": result.exit_code, "error": result.stderr}


def members_of(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def with_new_sums(members):
    """What a careful forger would do."""
    listed = sorted((name, content) for name, content in members.items() if name != "SHA256SUMS")
    return members | {"SHA256SUMS": "".join(f"{sha256(c).hexdigest()}  {name}\n" for name, c in listed).encode()}


def zipped(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def rows_of(bundle, member, folder=1):
    return [json.loads(line) for line in members_of(bundle)[f"journal-{folder}/{member}"].split(b"\n")[:-1]]


def span_ids(bundle, folder=1):
    return sorted(int(row["span"][1], 16) for row in rows_of(bundle, "spans.jsonl", folder) if "span" in row)


def action_ids(bundle):
    rows = rows_of(bundle, "records.jsonl")
    return {row["body"]["action"]["action_id"] for row in rows if "action" in row.get("body", {})}
