"""Runs a receiver until it is told to stop, then drains it."""

import asyncio
import logging
import signal
from contextlib import AsyncExitStack, suppress

from sealspan.config import Config
from sealspan.layout import Layout
from sealspan.receiver import metrics, tuning
from sealspan.receiver.access import Access, check_exposure
from sealspan.receiver.background import Background
from sealspan.receiver.executor import executor_handler
from sealspan.receiver.forwarding import forwarding_jobs
from sealspan.receiver.grpc_server import GrpcServer
from sealspan.receiver.http_server import HttpServer
from sealspan.receiver.ingest import Ingest
from sealspan.receiver.lifecycle.inbox import lifecycle_jobs
from sealspan.receiver.publishing import publishing_jobs
from sealspan.receiver.store import Store
from sealspan.receiver.tls import Certificates
from sealspan.receiver.uploading import uploading_jobs

log = logging.getLogger(__name__)

DRAIN_SECONDS = 10


def serve(layout: Layout, config: Config) -> None:
    check_exposure(config)
    asyncio.run(_serve(layout, config))


async def _serve(layout: Layout, config: Config) -> None:
    stopping = asyncio.Event()
    hangup = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]  # nohup ignores it.
    for signal_number in (signal.SIGTERM, signal.SIGINT, *hangup):
        asyncio.get_running_loop().add_signal_handler(signal_number, stopping.set)

    async with AsyncExitStack() as running:
        running.callback((background := Background()).stop)
        store = running.enter_context(Store(layout, config))  # The lock comes before the ports.
        metrics.JOURNAL_RECORDS.set_function(lambda: store.size)
        metrics.LAKE_LAG.set_function(store.lake_lag)
        metrics.FREE_BYTES.set_function(store.free_bytes)
        ingest, access = Ingest(store), Access(config.access)
        tls = Certificates(config.tls) if config.tls else None
        http = HttpServer(config, ingest, access, tls)
        grpc = GrpcServer(config, ingest, access, [executor_handler(store, config, access)], tls)
        jobs = [*publishing_jobs(layout, config), *forwarding_jobs(layout, config), *uploading_jobs(layout, config)]
        jobs += lifecycle_jobs(store) + ([tls.renewal] if tls else [])
        tuning.before_ingest()

        grpc.start()
        running.push_async_callback(asyncio.to_thread, grpc.stop, DRAIN_SECONDS)
        await http.start(DRAIN_SECONDS)
        running.push_async_callback(http.stop)
        for job in jobs:
            background.start(job)
        log.info("listening: gRPC on %s, HTTP on %s; the store is %s", grpc.address, http.address, layout.root)

        while not stopping.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), 1)
            grpc.cancel_stalled_uploads()
        log.info("draining")
    log.info("stopped")
