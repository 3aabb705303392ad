-- The spans asked for, and those on their way up to their runs, short of any that belong to another run.
WITH RECURSIVE named AS MATERIALIZED (
    SELECT
        trace_id, span_id, cause_trace_id, cause_span_id, has_remote_cause, has_record, conflicting,
        upstream_context_source, vouched, reporter, service, resource,
        coalesce(recorded.root_run_id, nodes.root_run_id) AS run
    FROM nodes
    LEFT JOIN (
        SELECT trace_id, body ->> '$.span_id' AS span_id, min(root_run_id) AS root_run_id
        FROM record_rows WHERE kind = 'action' AND root_run_id IS NOT NULL GROUP BY ALL
    ) AS recorded USING (trace_id, span_id)
),
-- As for actions: a span's run is its own word, or that of its nearest ancestor, or else the topmost trace.
down AS (
    SELECT trace_id, span_id, coalesce(run, cause_trace_id) AS run, run IS NOT NULL AS is_named
    FROM named
    WHERE run IS NOT NULL OR NOT EXISTS (
        FROM named AS cause WHERE cause.trace_id = named.cause_trace_id AND cause.span_id = named.cause_span_id)
    UNION ALL
    SELECT named.trace_id, named.span_id, down.run, is_named
    FROM down JOIN named ON named.cause_trace_id = down.trace_id AND named.cause_span_id = down.span_id
    WHERE named.run IS NULL
),
placed AS MATERIALIZED (
    SELECT named.* REPLACE (coalesce(down.run, trace_id) AS run), coalesce(is_named, false) AS is_named
    FROM named LEFT JOIN down USING (trace_id, span_id)
),
-- Spans above the first that names a run lead to it, unless they act by themselves and the tie is only a claim.
steps AS MATERIALIZED (
    SELECT effect.trace_id, effect.span_id, effect.cause_trace_id, effect.cause_span_id, cause.run
    FROM placed AS effect
    JOIN placed AS cause ON cause.trace_id = effect.cause_trace_id AND cause.span_id = effect.cause_span_id
    WHERE cause.run = effect.run OR (NOT cause.is_named AND (
        edge_trust(effect, cause, effect.has_remote_cause) <> 'unverified_input'
        OR cause.run NOT IN (SELECT run FROM placed WHERE has_record)))
),
up AS (
    SELECT trace_id, span_id, run FROM placed WHERE {is_end}
    UNION
    SELECT steps.cause_trace_id, steps.cause_span_id, steps.run FROM up JOIN steps USING (trace_id, span_id)
)
FROM up
