"""The analytical copy: Parquet files, and the views over them."""

from sealspan.lake.connection import connect

__all__ = ["connect"]
