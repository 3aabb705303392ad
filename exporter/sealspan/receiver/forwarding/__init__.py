"""Sends the redacted spans on to a tracing backend. The lake is the queue, so ingest never waits for it."""

from sealspan.config import Config
from sealspan.layout import Layout
from sealspan.receiver.background import Job
from sealspan.receiver.forwarding.forwarder import Forwarder

POLL_SECONDS = 0.25


def forwarding_jobs(layout: Layout, config: Config) -> list[Job]:
    return [Job("forwarding", POLL_SECONDS, Forwarder(layout, config.forward).run)] if config.forward else []
