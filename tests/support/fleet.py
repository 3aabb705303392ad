"""A real S3 server (SeaweedFS) on loopback, and settings that keep the AWS SDK from looking anywhere else."""

import json
import os

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.collector import Process, free_ports
from tests.support.tools import require

BUCKET = "audit"
_RIGHTS = {"writer": ["Admin", "Read", "List", "Write"], "reader": ["Read", "List"]}


class S3Server(Process):
    """Keeps its ports and its data across restarts."""

    def __init__(self, folder):
        self.log = folder / "weed.log"
        # SeaweedFS makes an administrator of any AWS key in its environment, the reader's too.
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        identities = [
            {"name": name, "credentials": [{"accessKey": name, "secretKey": f"{name}-password"}], "actions": rights}
            for name, rights in _RIGHTS.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        options = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        ports = dict(zip(options, free_ports(len(options)), strict=True))
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        self.command = [
            *(require("weed"), "server", "-s3", "-s3.config=s3.json", f"-dir={folder}"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"),
            *("-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=100MiB"),
            "-volume.preStopSeconds=0",
            *(f"-{option}={port}" for option, port in ports.items()),
        ]
        self.client = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            region_name="us-east-1",
            aws_access_key_id="writer",
            aws_secret_access_key="writer-password",
            config=Config(retries={"total_max_attempts": 1}, read_timeout=10, defaults_mode="legacy"),
        )

    def is_ready(self):
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            self.put("ready", b"x" * 4096)
        except BotoCoreError, ClientError:
            return False
        return True

    def settings(self, identity):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_ACCESS_KEY_ID": identity,
            "AWS_SECRET_ACCESS_KEY": f"{identity}-password",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def keys(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", ())]

    def get(self, key):
        return self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def put(self, key, content):
        self.client.put_object(Bucket=BUCKET, Key=key, Body=content)

    def delete(self, key):
        self.client.delete_object(Bucket=BUCKET, Key=key)
