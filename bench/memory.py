"""The receiver's memory: over a long run at full speed, and as one request grows."""

import tempfile
import time
from itertools import takewhile
from pathlib import Path

from bench import workload
from bench.report import heading, row
from bench.servers import Sealspan
from bench.stores import SPANS_PER_REQUEST, endless_reference

_PERIODS = 5


def over_time(seconds: float) -> None:
    bodies, peaks, sent = endless_reference(), [], 0
    with tempfile.TemporaryDirectory() as folder:
        with Sealspan(Path(folder)) as server:
            for _ in range(_PERIODS):
                Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # Starts the peak afresh.
                end = time.monotonic() + seconds / _PERIODS
                sent += len(server.send_all("grpc", takewhile(lambda _, end=end: time.monotonic() < end, bodies), 1))
                peaks.append(server.megabytes("VmHWM"))
        assert server.stored_spans() == sent * SPANS_PER_REQUEST
    heading("Sustained ingest", f"Peak memory in each {seconds / _PERIODS:.0f} s, MB")
    row(f"{sent * SPANS_PER_REQUEST:,} spans in {seconds:.0f} s", ", ".join(f"{peak:.0f}" for peak in peaks))


def by_request_size() -> None:
    heading("One request", "Time to acknowledge, µs a span", "Peak memory, MB")
    for runs in (51, 510, 5100, 14_000):
        warm_up, body = (next(workload.export_requests(1, count, seed=count)) for count in (50, runs))
        with tempfile.TemporaryDirectory() as folder, Sealspan(Path(folder)) as server:
            _, wait = server.send_all("grpc", [warm_up, body], senders=1)
        spans = runs * workload.SPANS_PER_RUN
        size = f"{spans:,} spans, {len(body) / 2**20:.1f} MiB"
        row(size, f"{wait / spans * 1e6:.0f}", f"{server.peak_megabytes:.0f}")
