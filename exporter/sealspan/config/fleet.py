"""The `[fleet]` section."""

from sealspan.config.values import Duration, Section
from sealspan.shards import split_location


class FleetConfig(Section, frozen=True):
    location: str
    shards: tuple[str, ...] = ()
    """The origins of all the fleet's shards. Readers report any that is not in the bucket."""
    interval: Duration = Duration(seconds=10)

    def __post_init__(self) -> None:
        split_location(self.location)
