# Spans go only to sealspan, which redacts them and forwards them to the backend (see in-line.toml).
# There is no queue, so no secret reaches this machine's disk, and a sender hears OK only once sealspan has said it.
# docs/collector.md lists the variables.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC:-localhost:4317}
      http:
        endpoint: ${env:COLLECTOR_HTTP:-localhost:4318}

exporters:
  otlp_grpc/sealspan:
    endpoint: ${env:SEALSPAN_ENDPOINT}
    tls:
      ca_file: ${env:SEALSPAN_CA_FILE:-} # Unset: the system's authorities.
    headers:
      authorization: Bearer ${env:SEALSPAN_TOKEN}
    timeout: 30s
    retry_on_failure:
      enabled: false # The sender is waiting, and retries by itself.
    sending_queue:
      enabled: false

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [otlp_grpc/sealspan]
