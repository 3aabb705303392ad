# Spreads spans over the shards of a fleet by trace id. Each shard runs with a file like fleet-shard.toml.
# docs/collector.md lists the variables.

extensions:
  file_storage/sealspan:
    # The queue holds spans before redaction: keep this directory private, on an encrypted disk.
    directory: ${env:SEALSPAN_QUEUE_DIR}
    create_directory: true
    directory_permissions: "0700"
    fsync: true # Without it, a power cut loses spans that were acknowledged.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC:-localhost:4317}
      http:
        endpoint: ${env:COLLECTOR_HTTP:-localhost:4318}

exporters:
  load_balancing:
    routing_key: traceID
    resolver:
      static:
        hostnames: ${env:SEALSPAN_SHARDS}
    # The queue and the retries come before the routing, so that a new list of shards applies to what is waiting.
    timeout: 60s
    retry_on_failure:
      enabled: true
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0s # Never give up.
    sending_queue:
      enabled: true
      storage: file_storage/sealspan
      sizer: bytes
      queue_size: 10_000_000_000 # When it is full, senders are told to retry.
      num_consumers: 16
    protocol:
      otlp:
        tls:
          ca_file: ${env:SEALSPAN_CA_FILE:-} # Unset: the system's authorities.
        headers:
          authorization: Bearer ${env:SEALSPAN_TOKEN}
        timeout: 30s
        retry_on_failure:
          enabled: false
        sending_queue:
          enabled: false # It is on by default, and only in memory: spans would leave the disk before a shard had them.

service:
  extensions: [file_storage/sealspan]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [load_balancing]
