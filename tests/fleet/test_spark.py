import json
import os
import subprocess

import pytest

from bench.workload import export_requests
from sealspan.receiver.ingest import Ingest
from tests.support.builds import java_classpath
from tests.support.otlp import LOCAL
from tests.support.tools import PEERS, ROOT, require

SCRIPT = PEERS / "spark" / "counts.py"


@pytest.mark.fleet
@pytest.mark.timeout(1200)  # The first run fetches Hadoop's S3 connector.
def test_spark_reads_the_bucket_and_gets_the_same_counts(fleet):
    submit, shards = require("spark-submit"), [fleet.shard("a"), fleet.shard("b")]
    bodies = list(export_requests(20, runs_each=5))
    for number, body in enumerate([*bodies, bodies[1]]):  # The last is resent, to the other shard.
        Ingest(shard := shards[number % 2]).export(body, "protobuf", LOCAL)
        fleet.publish(shard)
    assert fleet.column("select count(*) from fleet.spans") == [1050]

    reader = fleet.s3.settings("reader")
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.shuffle.partitions": "2",
        "spark.driver.extraClassPath": java_classpath("spark"),
        "spark.hadoop.fs.s3a.endpoint": fleet.s3.endpoint,
        "spark.hadoop.fs.s3a.endpoint.region": reader["AWS_DEFAULT_REGION"],
        "spark.hadoop.fs.s3a.path.style.access": "true",
        "spark.hadoop.fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "spark.hadoop.fs.s3a.access.key": reader["AWS_ACCESS_KEY_ID"],
        "spark.hadoop.fs.s3a.secret.key": reader["AWS_SECRET_ACCESS_KEY"],
    }
    options = [part for name, value in settings.items() for part in ("--conf", f"{name}={value}")]
    spark = subprocess.run(
        [submit, "--master", "local[1]", *options, SCRIPT, fleet.location.replace("s3:", "s3a:").rstrip("/")],
        env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"},
        cwd=fleet.folder,
        capture_output=True,
        text=True,
    )
    assert spark.returncode == 0, spark.stdout + spark.stderr[-4000:]

    (ours,) = fleet.sql("select count(*) as spans, max(end_time_unix_nano) as latest from spans")
    ours["by_host"] = {
        row["host"]: row["n"] for row in fleet.sql("select host, count(*) as n from actions group by all")
    }
    assert json.loads(spark.stdout.splitlines()[-1]) == ours
    assert (ours["spans"], sum(ours["by_host"].values())) == (1000, 200)


def test_the_docs_show_the_code_that_is_run():
    snippet = (ROOT / "docs" / "fleet.md").read_text().partition("```python\n")[2].partition("```")[0]
    assert "read_table" in snippet
    assert snippet in SCRIPT.read_text()
