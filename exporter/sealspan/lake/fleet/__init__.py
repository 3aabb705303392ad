"""Several shards as one: their published form in a bucket, a local copy of that, and their rows together."""
