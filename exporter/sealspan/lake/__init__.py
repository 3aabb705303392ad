"""The analytical copy: Parquet files, and the views over them."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb


def connect(data: str | os.PathLike[str]) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with the views, over the store as it is now. Connect again to catch up."""
    from sealspan.lake import connection  # The receiver writes the lake, and does without DuckDB.

    return connection.connect(data)
