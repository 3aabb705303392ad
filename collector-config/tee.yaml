# Every span goes to sealspan, ahead of any sampling. The usual backend keeps a pipeline of its own.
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

processors:
  probabilistic_sampler:
    sampling_percentage: 10

exporters:
  otlp_grpc/sealspan:
    endpoint: ${env:SEALSPAN_ENDPOINT}
    tls:
      ca_file: ${env:SEALSPAN_CA_FILE:-} # Unset: the system's authorities.
    headers:
      authorization: Bearer ${env:SEALSPAN_TOKEN}
    timeout: 30s
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0s # Never give up. The default drops a batch after five minutes.
    sending_queue:
      storage: file_storage/sealspan
      sizer: bytes
      queue_size: 10_000_000_000 # When it is full, senders are told to retry.
      num_consumers: 4
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT}

service:
  extensions: [file_storage/sealspan]
  pipelines:
    # No batch processor here: it acknowledges spans while they are only in memory.
    traces/sealspan:
      receivers: [otlp]
      exporters: [otlp_grpc/sealspan]
    traces/backend:
      receivers: [otlp]
      processors: [probabilistic_sampler]
      exporters: [otlp_grpc/backend]
