"""The one form that times take in the journal: UTC with nine decimals."""

import time
from functools import lru_cache


def format_time(unix_nano: int) -> str:
    digits = str(unix_nano).zfill(10)
    return f"{_whole_seconds(digits[:-9])}.{digits[-9:]}Z"


@lru_cache(maxsize=1024)
def _whole_seconds(seconds: str) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(int(seconds)))
