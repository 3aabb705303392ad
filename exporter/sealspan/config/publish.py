"""The `[publish]` section."""

from sealspan.config.values import Section


class PublishConfig(Section, frozen=True):
    pass
