"""Publishes a shard to the fleet's bucket. The store is the source, so an outage only delays it."""

from sealspan.config import Config
from sealspan.layout import Layout
from sealspan.receiver.background import Job


def uploading_jobs(layout: Layout, config: Config) -> list[Job]:
    if not config.fleet:
        return []
    from sealspan.receiver.uploading.uploader import Uploader  # Only this needs the `fleet` extra.

    uploader = Uploader(layout, config.fleet)
    uploader.check_before_start()
    return [Job("uploading", config.fleet.interval.total_seconds(), uploader.run)]
