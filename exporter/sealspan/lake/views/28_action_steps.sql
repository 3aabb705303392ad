-- One row for each step of an action: a plan, a refusal, or a send together with its outcome.
CREATE OR REPLACE VIEW action_steps AS
WITH labelled AS (
    SELECT
        *,
        state NOT IN ('planned', 'refused') AS is_send,
        coalesce(attempt_id, CASE WHEN attempt IS NOT NULL THEN
            min(attempt_id) OVER (PARTITION BY action_id, owner, trace_id, attempt)
        END) AS label
    FROM requests
    WHERE class IN ('action', 'model_call')
),
-- Without an attempt id, a trace's first `sent` goes with its first outcome, and so on.
keyed AS MATERIALIZED (
    SELECT *, row_number() OVER () AS id, CASE
        WHEN NOT is_send THEN concat_ws(' ', state, trace_id, span_id)
        WHEN label IS NOT NULL THEN 'id ' || label
        ELSE concat_ws(' ', trace_id, attempt, row_number() OVER (
            PARTITION BY action_id, owner, trace_id, attempt, is_send, label, state = 'sent' ORDER BY started_at, span_id
        ))
    END AS step
    FROM labelled
),
merged AS (
    SELECT
        arg_min(id, (state = 'sent', state = 'unknown', started_at, trace_id, span_id, reason)) AS outcome_id,
        -- A sender may name the target on `sent` and not again.
        arg_max(id, (state = 'sent', started_at, trace_id, span_id, reason)) AS intent_id,
        min(started_at) AS started_at,
        min(received_at) AS received_at,
        max(received_at) AS last_received_at,
        list_sort(list(seq)) AS records
    FROM keyed
    GROUP BY action_id, owner, step
)
SELECT
    outcome.* EXCLUDE (repeat_of, repeat_owner, label, step, id, seq, vouched, upstream_context_source) REPLACE (
        CASE WHEN outcome.is_send THEN coalesce(outcome.attempt, intent.attempt, row_number() OVER (
            PARTITION BY outcome.action_id, outcome.owner, outcome.is_send ORDER BY merged.started_at, outcome.step
        )) END AS attempt,
        coalesce(outcome.channel, intent.channel) AS channel,
        coalesce(outcome.method, intent.method) AS method,
        coalesce(outcome.host, intent.host) AS host,
        coalesce(outcome.port, intent.port) AS port,
        coalesce(outcome.path_template, intent.path_template) AS path_template,
        coalesce(outcome.credential_ref, intent.credential_ref) AS credential_ref,
        coalesce(outcome.idempotency_key, intent.idempotency_key) AS idempotency_key,
        merged.started_at AS started_at,
        merged.received_at AS received_at
    ),
    last_received_at,
    records
FROM merged
JOIN keyed AS outcome ON outcome.id = outcome_id
JOIN keyed AS intent ON intent.id = intent_id;
