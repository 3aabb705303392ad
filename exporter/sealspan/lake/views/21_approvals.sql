-- One row for each decision on an action. Only `signed` ones carry an approver's key; the rest are a sender's word.
CREATE OR REPLACE VIEW approvals AS
WITH parsed AS (
    SELECT seq, shard, received_at, trace_id, action_id, from_json(body, '{
        "evidence": "VARCHAR", "reporter": "VARCHAR", "span_id": "VARCHAR", "started_at": "TIMESTAMP",
        "approval": {
            "decision": "VARCHAR", "approver": "VARCHAR", "host": "VARCHAR", "port": "BIGINT",
            "credential_ref": "VARCHAR"}}') AS fields
    FROM record_rows
    WHERE kind = 'approval' AND body IS NOT NULL
)
SELECT
    action_id,
    lower(fields.approval.decision) AS decision,
    fields.approval.approver,
    lower(fields.approval.host) AS host,
    fields.approval.port,
    fields.approval.credential_ref,
    fields.evidence,
    fields.reporter,
    if(fields.evidence = 'signed', received_at, make_timestamptz(epoch_us(fields.started_at))) AS decided_at,
    received_at,
    trace_id,
    fields.span_id,
    seq,
    shard
FROM parsed
QUALIFY row_number() OVER (
    PARTITION BY action_id, trace_id, fields, if(fields.evidence = 'signed', seq, 0) ORDER BY received_at, seq
) = 1;
