"""A prefix in S3-compatible storage. Credentials and the endpoint come from the standard AWS settings."""

import io
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, Self

from sealspan.errors import SealspanError
from sealspan.shards import split_location

try:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
except ModuleNotFoundError:
    raise SealspanError("s3:// locations need boto3: install sealspan with its `fleet` extra") from None

CONNECTIONS = 8


class StorageError(SealspanError):
    pass


class NoObjectError(StorageError):
    pass


@dataclass(frozen=True)
class Bucket:
    """Names are relative to the prefix. An object's tag (its ETag) changes whenever its content does."""

    client: Any
    name: str
    prefix: str

    @classmethod
    def at(cls, location: str, *, is_patient: bool = True) -> Self:
        name, prefix = split_location(location)
        settings = Config(
            connect_timeout=5,
            read_timeout=30 if is_patient else 5,
            retries={"mode": "standard", "total_max_attempts": 3 if is_patient else 1},
            max_pool_connections=CONNECTIONS,
        )
        try:
            return cls(boto3.Session().client("s3", config=settings), name, prefix)
        except (BotoCoreError, ValueError) as error:
            raise StorageError(f"the AWS settings cannot be used: {error}") from None

    def __str__(self) -> str:
        return f"s3://{self.name}/{self.prefix}"

    def within(self, directory: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{directory}/")

    def directories(self) -> list[str]:
        return [name.removesuffix("/") for name, _ in self._list("CommonPrefixes", "Prefix", Delimiter="/")]

    def tags(self) -> dict[str, str]:
        return {name: entry["ETag"] for name, entry in self._list("Contents", "Key") if not name.endswith("/")}

    def earlier_versions(self) -> list[tuple[str, str]]:
        """The name and version of each replaced or deleted object that the bucket keeps."""
        versions = self._list("Versions", "Key", "list_object_versions")
        return [(name, entry["VersionId"]) for name, entry in versions if not entry["IsLatest"]]

    def is_versioned(self, name: str) -> bool:
        with self._explained(name):
            return "VersionId" in self.client.head_object(Bucket=self.name, Key=self.prefix + name)

    def download(self, name: str, file: BinaryIO, version: str | None = None) -> str:
        """Return the tag of what was written to the file."""
        with self._explained(name):
            chosen = {"VersionId": version} if version else {}
            reply = self.client.get_object(Bucket=self.name, Key=self.prefix + name, **chosen)
            with closing(reply["Body"]) as body:
                shutil.copyfileobj(body, file, 1 << 20)
            return str(reply["ETag"])

    def get(self, name: str) -> tuple[bytes, str] | None:
        """The object and its tag, if it is there."""
        try:
            tag = self.download(name, content := io.BytesIO())
        except NoObjectError:
            return None
        return content.getvalue(), tag

    def put(self, name: str, content: bytes, **condition: str) -> str:
        """The object appears whole or not at all. Return its tag."""
        with self._explained(name):
            reply = self.client.put_object(Bucket=self.name, Key=self.prefix + name, Body=content, **condition)
            return str(reply["ETag"])

    def swap(self, name: str, content: bytes, old_tag: str | None) -> str:
        """Put, unless the object has changed since it was seen with that tag, or seen to be absent."""
        return self.put(name, content, **({"IfMatch": old_tag} if old_tag else {"IfNoneMatch": "*"}))

    def delete(self, name: str) -> None:
        with self._explained(name):
            self.client.delete_object(Bucket=self.name, Key=self.prefix + name)

    def _list(self, part: str, field: str, call: str = "list_objects_v2", **options: str) -> Iterator[tuple[str, Any]]:
        with self._explained(""):
            pages = self.client.get_paginator(call)
            for page in pages.paginate(Bucket=self.name, Prefix=self.prefix, **options):
                yield from ((entry[field].removeprefix(self.prefix), entry) for entry in page.get(part, ()))

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        try:
            yield
        except ClientError as error:
            code, message = (error.response.get("Error", {}).get(part) for part in ("Code", "Message"))
            raise (NoObjectError if code == "NoSuchKey" else StorageError)(f"{self}{name}: {code}: {message}") from None
        except BotoCoreError as error:
            raise StorageError(f"{self}{name}: {error}") from None
