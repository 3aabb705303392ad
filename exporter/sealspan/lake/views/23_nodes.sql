-- One row for each span id in the causal graph, with the one span that caused it.
-- An action's record stands in for its span, which may never arrive.
CREATE OR REPLACE VIEW nodes AS
WITH recorded AS (
    SELECT DISTINCT trace_id, unnest(from_json(body, '{
        "span_id": "VARCHAR", "parent_span_id": "VARCHAR", "service": "VARCHAR", "reporter": "VARCHAR",
        "evidence": "VARCHAR", "started_at": "TIMESTAMP"}'))
    FROM record_rows
    WHERE kind = 'action' AND body IS NOT NULL
),
copies AS NOT MATERIALIZED (
    SELECT * EXCLUDE (arguments, handed_by, ended_at) REPLACE (hash(resource) AS resource), if(vouched, 1, 2) AS precedence
    FROM span_roles
    UNION ALL BY NAME
    SELECT * EXCLUDE (evidence) REPLACE (make_timestamptz(epoch_us(started_at)) AS started_at),
        'action' AS role, if(evidence = 'executor', 0, 3) AS precedence
    FROM recorded
),
-- The choice among copies rests on their content, so arrival order does not matter.
chosen AS (
    SELECT
        unnest(arg_min(copies, (precedence, digest, parent_span_id, reporter, service, started_at))),
        bool_or(precedence IN (0, 3)) AS has_record,
        coalesce(min(digest) <> max(digest), false)
            OR min(coalesce(parent_span_id, '')) <> max(coalesce(parent_span_id, '')) AS conflicting
    FROM copies
    GROUP BY trace_id, span_id
),
linked AS (
    SELECT
        * EXCLUDE (precedence),
        -- A job names its cause by a link. A batch has several, and to pick one would be a guess.
        coalesce(len(links) = 1 AND (
            parent_span_id IS NULL
            OR (links[1].trace_id <> trace_id AND (kind = 5 OR edge_type = 'delegated_job'))
        ), false) AS follows_link
    FROM chosen
)
SELECT
    *,
    if(follows_link, links[1].trace_id, trace_id) AS cause_trace_id,
    if(follows_link, links[1].span_id, parent_span_id) AS cause_span_id,
    if(follows_link, links[1].flags & 512 <> 0, has_remote_parent) AS has_remote_cause
FROM linked;
