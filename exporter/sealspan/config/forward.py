"""The `[forward]` section."""

from sealspan.config.values import Section


class ForwardConfig(Section, frozen=True):
    pass
