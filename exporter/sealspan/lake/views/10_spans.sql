-- One row for each span. Start and end are the sender's claims; received_at is the receiver's clock.
CREATE OR REPLACE VIEW spans AS
SELECT
    trace_id,
    span_id,
    parent_span_id,
    name,
    service,
    CASE kind
        WHEN 1 THEN 'internal' WHEN 2 THEN 'server' WHEN 3 THEN 'client'
        WHEN 4 THEN 'producer' WHEN 5 THEN 'consumer' ELSE 'unspecified'
    END AS kind,
    make_timestamptz((nullif(start_time_unix_nano, 0) // 1000)::BIGINT) AS started_at,
    make_timestamptz((nullif(end_time_unix_nano, 0) // 1000)::BIGINT) AS ended_at,
    (nullif(end_time_unix_nano, 0)::HUGEINT - nullif(start_time_unix_nano, 0)) / 1e6 AS duration_ms,
    received_at,
    CASE status_code WHEN 1 THEN 'ok' WHEN 2 THEN 'error' ELSE 'unset' END AS status,
    status_message,
    root_run_id,
    attributes::JSON AS attributes,
    coalesce(events, '[]')::JSON AS events,
    coalesce(links, '[]')::JSON AS links,
    resource::JSON AS resource,
    scope::JSON AS scope,
    reporter,
    vouched,
    redaction,
    -- Invalid Unicode is stored as U+FFFD.
    contains(concat(name, status_message, trace_state, attributes, events, links, resource, scope), chr(65533)) AS repaired,
    dropped_attributes,
    dropped_events,
    dropped_links,
    flags,
    trace_state,
    start_time_unix_nano,
    end_time_unix_nano,
    shard
FROM span_rows;
