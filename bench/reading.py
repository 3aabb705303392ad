"""Whole commands on a large store, beside the same on one a tenth of its size."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import orjson

from bench.report import heading, ratios, row, spread
from bench.servers import Sealspan
from bench.stores import BuiltStore
from sealspan.lake import connect
from sealspan.lake.manifest import read_manifest
from tests.console.support import console_on
from tests.support.receiver import SEALSPAN

_ANCESTORS = """
WITH RECURSIVE path AS (
    SELECT trace_id, span_id, parent_span_id, name FROM spans WHERE (attributes ->> 'action.action_id') = '{}'
    UNION ALL
    SELECT s.trace_id, s.span_id, s.parent_span_id, s.name
    FROM spans s JOIN path p ON s.trace_id = p.trace_id AND s.span_id = p.parent_span_id
) SELECT * FROM path
"""
# The peak is read in the child: a forked process would start with its parent's.
_WITH_PEAK = """
import atexit, sys
from sealspan.cli import main
atexit.register(lambda: print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], file=sys.stderr))
main()
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float


def run_command(*arguments: object, one_core: bool = False) -> Run:
    pinning = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if one_core else []
    command, began = [*pinning, sys.executable, "-c", _WITH_PEAK, *map(str, arguments)], time.perf_counter()
    result = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    seconds = time.perf_counter() - began
    assert result.returncode == 0, result.stderr
    return Run(seconds, int(result.stderr.split()[-1]) * 1024 / 1e6)


def _some_actions(store: BuiltStore, count: int) -> list[tuple[str, str]]:
    sample = f"SELECT action_id, root_run_id FROM record_rows WHERE kind = 'action' ORDER BY hash LIMIT {count}"
    return connect(store.data).execute(sample).fetchall()


def _commands(store: BuiltStore, action_id: str, run_id: str, scratch: Path) -> dict[str, Sequence[object]]:
    return {
        "`why` an action": ["why", action_id],
        "`why` a run": ["why", run_id],
        "`export --run`, with its report": ["export", "--run", run_id, "-o", scratch / f"{run_id}.zip"],
        "`actions --since`, first page": ["actions", "--since", store.recent_since],
        "`findings --since`, the newest 51,000 spans": ["findings", "--since", store.recent_since],
        "`actions`, first page": ["actions"],
        "`actions --host`, first page": ["actions", "--host", "api7.internal.example"],
        "`sql`, count of spans": ["sql", "SELECT count(*) FROM spans"],
        "`checkpoint`": ["checkpoint"],
    }


def commands(small: BuiltStore, large: BuiltStore, runs: int) -> None:
    seconds: dict[str, dict[BuiltStore, list[float]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for store in (small, large):
            for action_id, run_id in _some_actions(store, runs):
                for name, arguments in _commands(store, action_id, run_id, Path(scratch)).items():
                    taken = run_command(*arguments, "--data", store.data).seconds
                    seconds.setdefault(name, {}).setdefault(store, []).append(taken)
                with Sealspan(store.folder) as server:
                    seconds.setdefault("Restart, until it listens", {}).setdefault(store, []).append(
                        server.start_seconds
                    )
    heading("Whole command", f"{small.spans:,} spans, s", f"{large.spans:,} spans, s", "Ratio")
    for name, times in seconds.items():
        row(name, spread(times[small]), spread(times[large]), ratios(times[large], times[small]))

    queries = [_ANCESTORS.format(action_id) for action_id, _ in _some_actions(large, runs)]
    recursive = [run_command("sql", query, "--data", large.data).seconds for query in queries]
    why = seconds["`why` an action"][large]
    heading(f"One action's path among {large.spans:,} spans", "`why`, s", "A recursive CTE over `spans`, s", "Ratio")
    row("Whole command", spread(why), spread(recursive), ratios(recursive, why))


def whole_store(store: BuiltStore, runs: int) -> None:
    heading("Commands that read everything", f"{store.spans:,} spans, s", "Peak memory")
    for name, arguments in {
        "`findings`": ["findings"],
        "`actions --format csv`": ["actions", "--format", "csv"],
        "`verify --lake`": ["verify", "--lake"],
        "`scan`": ["scan", "a-value-that-is-not-there"],
        "`export --format ndjson`": ["export", "--format", "ndjson"],
        "`export --all --no-spans --no-report`": ["export", "--all", "--no-spans", "--no-report", "-o", "{}/all.zip"],
        "`backup`": ["backup", "{}/copy"],
    }.items():
        taken = []
        for _ in range(runs):
            with tempfile.TemporaryDirectory() as scratch:
                taken.append(run_command(*(word.format(scratch) for word in arguments), "--data", store.data))
        row(name, spread(run.seconds for run in taken), f"{max(run.megabytes for run in taken):,.0f} MB")


def _parse_and_hash(store: BuiltStore) -> float:
    began = time.perf_counter()
    for path in sorted(store.data.glob("journal/*.jsonl")):
        with path.open("rb") as file:
            for line in file:
                orjson.loads(line)
                sha256(line).digest()
    return time.perf_counter() - began


def verify(small: BuiltStore, large: BuiltStore, runs: int) -> None:
    heading("`verify`", "One core, s", "Loop that parses and hashes, s", "Ratio", "Both cores, s", "Peak memory")
    for store in (small, large):
        verdict = subprocess.check_output([*SEALSPAN, "verify", store.data, "--format", "json"])
        alone, loops, both = [], [], []
        for _ in range(runs):
            alone.append(run_command("verify", store.data, one_core=True))
            loops.append(_parse_and_hash(store))
            both.append(run_command("verify", store.data).seconds)
        seconds, peak = [run.seconds for run in alone], max(run.megabytes for run in alone)
        name = f"{json.loads(verdict)['records_checked']:,} records"
        row(name, spread(seconds), spread(loops), ratios(seconds, loops), spread(both), f"{peak:.0f} MB")


def console(store: BuiltStore, runs: int) -> None:
    [(_, run_id)] = _some_actions(store, 1)
    pages = {
        "Actions": ("/", {}),
        "Their chart": ("/activity", {}),
        "Actions by host": ("/", {"host": "api7.internal.example"}),
        "Actions by tool": ("/", {"tool": "tool_7"}),
        "Findings": ("/findings", {}),
        "A run": ("/run", {"id": run_id}),
        "Its bundle": ("/run/bundle", {"id": run_id}),
    }
    heading("Console page", f"{store.spans:,} spans, s")
    with console_on(store.data) as running:
        running.verified()
        for name, (path, asked) in pages.items():
            replies = [running.get(path, **asked) for _ in range(runs)]
            assert {reply.status_code for reply in replies} == {200}
            row(name, spread(reply.elapsed.total_seconds() for reply in replies))


def sizes(store: BuiltStore) -> None:
    lake = sum((store.data / "lake" / file.path).stat().st_size for file in read_manifest(store.data / "lake").files)
    journal = sum(path.stat().st_size for path in store.data.glob("journal/*.jsonl"))
    heading("On disk", "Lake, bytes a span", "Journal, bytes a span")
    row(f"{store.spans:,} spans, one in five an action", f"{lake / store.spans:.0f}", f"{journal / store.spans:.0f}")
