"""The `[fleet]` section."""

from sealspan.config.values import Section


class FleetConfig(Section, frozen=True):
    pass
