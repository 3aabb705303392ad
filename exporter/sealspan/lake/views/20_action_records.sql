-- One row for each journal record about an action, with its body as columns. Copies of a span count once.
CREATE OR REPLACE VIEW action_records AS
WITH parsed AS (
    SELECT seq, shard, received_at, trace_id, action_id, root_run_id, from_json(body, '{
        "evidence": "VARCHAR", "reporter": "VARCHAR", "vouched": "BOOLEAN", "service": "VARCHAR",
        "span_id": "VARCHAR", "parent_span_id": "VARCHAR", "started_at": "TIMESTAMP", "ended_at": "TIMESTAMP",
        "tool_chain": ["VARCHAR"], "upstream_context_source": "VARCHAR", "actor": {"identity": "VARCHAR"},
        "action": {
            "attempt": "BIGINT", "attempt_id": "VARCHAR", "channel": "VARCHAR", "protocol": "VARCHAR",
            "method": "VARCHAR", "host": "VARCHAR", "port": "BIGINT", "path_template": "VARCHAR",
            "account": "VARCHAR", "command_template": "VARCHAR", "credential_ref": "VARCHAR",
            "idempotency_key": "VARCHAR", "approval_required": "BOOLEAN", "approval_seq": "BIGINT",
            "redirected_from": "VARCHAR"},
        "outcome": {
            "state": "VARCHAR", "http_status": "BIGINT", "exit_status": "BIGINT", "bytes_sent": "BIGINT",
            "error_type": "VARCHAR", "reason": "VARCHAR"},
        "incomplete": {"dropped_attributes": "BIGINT", "missing": ["VARCHAR"]}}') AS fields
    FROM record_rows
    WHERE kind = 'action' AND body IS NOT NULL
),
flat AS (
    SELECT
        action_id_of(action_id, trace_id, fields.span_id) AS action_id,
        -- Anyone can write any id on a span, so an id names an action only together with its owner.
        -- An executor's id comes from a secret: whoever holds that continues the same action.
        if(fields.evidence = 'executor', 'executor', fields.evidence || ':' || fields.reporter) AS owner,
        seq,
        shard,
        received_at,
        trace_id,
        fields.span_id,
        fields.parent_span_id,
        root_run_id,
        fields.evidence,
        fields.reporter,
        coalesce(fields.vouched, false) AS vouched,
        fields.service,
        fields.actor.identity AS actor,
        make_timestamptz(epoch_us(fields.started_at)) AS started_at,
        make_timestamptz(epoch_us(fields.ended_at)) AS ended_at,
        fields.tool_chain,
        fields.upstream_context_source,
        action.* REPLACE (lower(action.host) AS host, if(action.channel = 'rpc', action.method, upper(action.method)) AS method),
        outcome.* REPLACE (coalesce(outcome.state, 'unknown') AS state),
        fields.incomplete.dropped_attributes,
        fields.incomplete.missing AS missing_fields,
        hash(root_run_id, fields) AS content
    FROM (SELECT *, fields.action, fields.outcome FROM parsed)
)
SELECT * EXCLUDE (content)
FROM flat
-- An executor writes several records under one span. Of a span's copies, one with an outcome is kept.
QUALIFY row_number() OVER (
    PARTITION BY action_id, owner, trace_id, span_id, if(evidence = 'executor', concat(state, attempt_id, reason), '')
    ORDER BY state IN ('planned', 'sent', 'unknown'), content, received_at, seq
) = 1;
