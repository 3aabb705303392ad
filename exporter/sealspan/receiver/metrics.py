"""What /metrics reports. Labels come from fixed sets, never from senders' text."""

from prometheus_client import Counter, Gauge, Histogram

ACCEPTED = Counter("sealspan_spans_accepted", "Spans stored.")
DUPLICATES = Counter("sealspan_spans_duplicate", "Resent spans that were already stored, or were erased.")
REJECTED = Counter("sealspan_spans_rejected", "Spans that can never be stored.", ["reason"])
REFUSED = Counter("sealspan_requests_refused", "Whole requests that were not acknowledged.", ["reason"])
REDACTIONS = Counter("sealspan_redactions", "Values removed from accepted spans.", ["rule"])
COMMIT_SECONDS = Histogram(
    "sealspan_commit_seconds",
    "Time to sync and sign one group of requests.",
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
STORE_FAILURES = Counter("sealspan_store_failures", "Failed writes to the store.", ["step"])
JOURNAL_RECORDS = Gauge("sealspan_journal_records", "Records under the newest signed checkpoint.")
LAKE_LAG = Gauge("sealspan_lake_lag_seconds", "Age of the oldest acknowledged data that queries cannot see yet.")
FREE_BYTES = Gauge("sealspan_disk_free_bytes", "Free space on the store's file system.")
TLS_EXPIRY = Gauge("sealspan_tls_expiry_timestamp_seconds", "When the certificate in use expires.", ["setting"])
