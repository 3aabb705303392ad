from sealspan.config import Config
from sealspan.layout import Layout
from sealspan.receiver.background import Job


def forwarding_jobs(layout: Layout, config: Config) -> list[Job]:
    return []
