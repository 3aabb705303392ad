"""The one form that times take in the journal: UTC with nine decimals."""

import time
from functools import lru_cache


def format_time(unix_nano: int) -> str:
    seconds, nanos = divmod(unix_nano, 1_000_000_000)
    return f"{_whole_seconds(seconds)}.{nanos:09d}Z"


@lru_cache(maxsize=1024)
def _whole_seconds(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
