from sealspan.config import Config
from sealspan.layout import Layout
from sealspan.receiver.background import Job


def uploading_jobs(layout: Layout, config: Config) -> list[Job]:
    return []
