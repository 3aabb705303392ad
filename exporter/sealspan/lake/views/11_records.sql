-- One row for each journal record. This is a copy: the journal is the evidence.
CREATE OR REPLACE VIEW records AS
SELECT
    seq,
    hash,
    kind,
    received_at,
    body ->> '$.evidence' AS evidence,
    action_id,
    body ->> '$.outcome.state' AS state,
    trace_id,
    body ->> '$.span_id' AS span_id,
    root_run_id,
    body ->> '$.reporter' AS reporter,
    body ->> '$.redaction' AS redaction,
    body IS NULL AS erased,
    body::JSON AS body,
    shard
FROM record_rows;
