"""Counts a fleet's spans and actions with Spark alone: spark-submit counts.py s3a://BUCKET/PREFIX"""

import json
import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

spark, fleet = SparkSession.builder.getOrCreate(), sys.argv[1]


def read_table(name):
    # Only the files that each shard.json lists: a glob would also find those that a merge has replaced.
    indexes = spark.sparkContext.wholeTextFiles(f"{fleet}/shard=*/shard.json").collect()
    paths = [
        f"{path.removesuffix('shard.json')}lake/{file['path']}"
        for path, text in indexes
        for file in json.loads(text)["manifest"]["files"]
        if file["table"] == name
    ]
    return spark.read.parquet(*paths)


# A batch that was resent to another shard is in both.
spans = read_table("spans").dropDuplicates(["trace_id", "span_id"])
actions = read_table("records").where("kind = 'action' AND body IS NOT NULL").dropDuplicates(["body"])
by_host = actions.groupBy(sql.get_json_object("body", "$.action.host")).count()

for table in ("spans", "records", "leaves"):
    read_table(table).write.format("noop").mode("overwrite").save()  # Decodes every column.
latest = spans.agg(sql.max("end_time_unix_nano")).first()[0]
print(json.dumps({"spans": spans.count(), "latest": int(latest), "by_host": dict(by_host.collect())}))
