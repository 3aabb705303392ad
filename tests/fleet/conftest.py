import itertools
import os
from contextlib import ExitStack
from unittest.mock import patch

import pytest

from sealspan.config import Config
from sealspan.config.fleet import FleetConfig
from sealspan.config.store import JournalConfig
from sealspan.receiver.uploading.uploader import Uploader
from tests.support.fleet import BUCKET, S3Server
from tests.support.otlp import open_store
from tests.support.receiver import cli, query
from tests.support.tools import CACHE

_numbers = itertools.count()


class Fleet:
    """A new prefix in the bucket. Shards write to it; commands have only the reader's credentials."""

    def __init__(self, s3, folder, stores):
        self.s3, self.folder, self._stores = s3, folder, stores
        self.prefix = f"fleet {next(_numbers)}/"
        self.location = f"s3://{BUCKET}/{self.prefix}"

    def shard(self, name, folder=None, **sections):
        config = Config(journal=JournalConfig(origin=f"audit.example/{name}", segment_kib=1), **sections)
        return self._stores.enter_context(open_store(self.folder / (folder or name), config))

    def close_shards(self):
        self._stores.close()

    def uploader(self, store, expected=(), identity="writer"):
        with patch.dict(os.environ, self.s3.settings(identity)):
            origins = tuple(f"audit.example/{name}" for name in expected)
            return Uploader(store.layout, FleetConfig(self.location, origins))

    def publish(self, *stores, expected=()):
        for store in stores:
            store.flush()
            self.uploader(store, expected).run()

    def objects(self, part=""):
        return [key for key in self.s3.keys(self.prefix) if part in key]

    def run(self, *arguments):
        return cli(*arguments, "--data", self.location)

    def sql(self, sql):
        return query(self.location, sql)

    def column(self, sql):
        return [value for row in self.sql(sql) for value in row.values()]


@pytest.fixture(scope="package")
def s3(tmp_path_factory):
    with patch.dict(os.environ, AWS_EC2_METADATA_DISABLED="true"), S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def fleet(s3, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3.settings("reader").items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("GOCACHE", os.environ.get("GOCACHE", str(CACHE.parent / "go-build")))  # It must not move too.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with ExitStack() as stores:
        yield Fleet(s3, tmp_path, stores)
