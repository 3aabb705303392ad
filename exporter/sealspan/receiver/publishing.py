from sealspan.config import Config
from sealspan.journal.checkpoint import Checkpoint
from sealspan.layout import Layout
from sealspan.receiver.background import Job


def publishing_jobs(layout: Layout, config: Config) -> list[Job]:
    return []


def published_checkpoints(layout: Layout, config: Config) -> list[Checkpoint]:
    return []
