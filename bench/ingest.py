"""Sustained ingest: sealspan against the stock Collector, and against the obvious design in Python."""

import re
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bench import traffic
from bench.report import heading, ratios, row, spread
from bench.servers import Collector, CollectorWithoutRedaction, Sealspan, Server
from bench.traffic import Traffic, spans_in
from bench.workload import PEER_RULES


class Rates(NamedTuple):
    per_cpu_second: float
    per_second: float
    peak_megabytes: float


def measure(kind: type[Server], load: Traffic) -> Rates:
    with tempfile.TemporaryDirectory() as folder:
        with kind(Path(folder)) as server:
            began = time.perf_counter()
            server.send_all(load.transport, load.bodies)
        seconds = time.perf_counter() - began
        assert (stored := server.stored_spans()) == load.spans, f"{kind.__name__} stored {stored} of {load.spans}"
    return Rates(load.spans / server.cpu_seconds, load.spans / seconds, server.peak_megabytes)


def plain_walk(load: Traffic, *, values_only: bool) -> float:
    """Spans per CPU-second of parsing and applying the peer rules with `re`, storing nothing."""
    rules, count, began = [re.compile(rule) for rule in PEER_RULES], 0, time.process_time()

    def redact(text: str) -> str:
        for rule in rules:
            text = rule.sub("****", text)
        return text

    for body in load.bodies[:100]:
        for span in spans_in(ExportTraceServiceRequest.FromString(body)):
            count += 1
            if not values_only:
                span.name = redact(span.name)
            for attribute in span.attributes:
                if not values_only:
                    attribute.key = redact(attribute.key)
                if text := attribute.value.string_value:
                    attribute.value.string_value = redact(text)
    return count / (time.process_time() - began)


def against_python(scale: float, runs: int) -> None:
    load, ours, every_string, values = traffic.reference(scale), [], [], []
    for _ in range(runs):
        ours.append(measure(Sealspan, load).per_cpu_second)
        every_string.append(plain_walk(load, values_only=False))
        values.append(plain_walk(load, values_only=True))
    heading("The peer rules in a plain Python walk", "sealspan, spans per CPU-second", "The walk", "Ratio")
    row(
        "On names, keys and values",
        spread(ours),
        spread(every_string),
        ratios(ours, every_string),
    )
    row("On values alone", spread(ours), spread(values), ratios(ours, values))


def against_collector(scale: float, runs: int) -> None:
    heading("Traffic", "sealspan, spans per CPU-second", "Collector", "By CPU", "By the clock", "Peak memory")
    for make, peer in [
        (traffic.reference, Collector),
        (traffic.reference, CollectorWithoutRedaction),
        (lambda scale: traffic.reference(scale, "http"), Collector),
        (lambda scale: traffic.reference(scale, "json"), Collector),
        (traffic.captures, Collector),
        (traffic.captures_in_batches, Collector),
        (traffic.all_actions, Collector),
        (traffic.llm_spans, Collector),
        (traffic.tool_results, Collector),
    ]:
        load = make(scale)
        pairs = [(*measure(Sealspan, load), *measure(peer, load)) for _ in range(runs)]
        cpu, clock, memory, peer_cpu, peer_clock, _ = zip(*pairs, strict=True)
        name = load.name + ("" if peer is Collector else "; Collector's redaction off")
        row(
            name,
            spread(cpu),
            spread(peer_cpu),
            ratios(cpu, peer_cpu),
            ratios(clock, peer_clock),
            f"{max(memory):.0f} MB",
        )
