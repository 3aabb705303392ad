-- One row for each parent or link that a span names. `followed` marks the one that leads to its run.
CREATE OR REPLACE VIEW edges AS
WITH known AS MATERIALIZED (
    SELECT * EXCLUDE (name, started_at, library) FROM nodes
),
named AS (
    SELECT trace_id, span_id, 'parent' AS relation, trace_id AS from_trace_id, parent_span_id AS from_span_id,
        has_remote_parent AS is_remote
    FROM known
    WHERE parent_span_id IS NOT NULL
    UNION ALL
    SELECT trace_id, span_id, 'link', link.trace_id, link.span_id, bool_or(link.flags & 512 <> 0)
    FROM (SELECT trace_id, span_id, unnest(links) AS link FROM known)
    GROUP BY ALL
)
SELECT
    named.from_trace_id,
    named.from_span_id,
    named.trace_id,
    named.span_id,
    relation,
    -- The sender's label, or else what the span's kind and class show. Never a guess from a tool's name.
    CASE
        WHEN effect.edge_type IN ('protocol_call', 'local_call', 'delegated_job', 'external_action') THEN effect.edge_type
        WHEN effect.role = 'action' OR sends.span_id IS NOT NULL THEN 'external_action'
        WHEN effect.kind = 5 THEN 'delegated_job'
        WHEN effect.role IN ('server', 'mcp_client', 'mcp_http', 'http') THEN 'protocol_call'
        WHEN relation = 'link' THEN if(effect.follows_link, 'delegated_job', NULL)
        WHEN is_remote THEN 'protocol_call'
        ELSE 'local_call'
    END AS edge_type,
    edge_trust(effect, cause, is_remote) AS trust,
    (relation = 'link') = effect.follows_link AS followed,
    cause.span_id IS NULL AS dangling
FROM named
JOIN known AS effect USING (trace_id, span_id)
LEFT JOIN (SELECT DISTINCT trace_id, span_id FROM requests WHERE class IN ('action', 'model_call')) AS sends
    USING (trace_id, span_id)
LEFT JOIN known AS cause ON (cause.trace_id, cause.span_id) = (named.from_trace_id, named.from_span_id);
