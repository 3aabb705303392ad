-- One row for each send: no transport, no repeats. Join it to actions on (action_id, owner).
CREATE OR REPLACE VIEW attempts AS
SELECT
    action_id,
    attempt,
    started_at,
    ended_at,
    channel,
    method,
    host,
    port,
    path_template,
    command_template,
    credential_ref,
    state,
    http_status,
    exit_status,
    bytes_sent,
    error_type,
    idempotency_key,
    class,
    evidence,
    reporter,
    owner,
    attempt_id,
    approval_seq,
    stock_requests,
    trace_id,
    span_id,
    received_at,
    records,
    shard
FROM action_steps
WHERE is_send;
