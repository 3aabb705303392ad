-- For each span that has an action record: what lies on the way from it up to its run.
CREATE OR REPLACE VIEW paths AS
WITH RECURSIVE known AS MATERIALIZED (
    SELECT
        row_number() OVER () AS id, trace_id, span_id, cause_trace_id, cause_span_id, has_remote_cause, follows_link,
        kind, role, tool, library, edge_type, failed, thinned, has_record, conflicting, root_run_id,
        reporter, vouched, service, resource, upstream_context_source
    FROM nodes
),
steps AS MATERIALIZED (
    SELECT
        effect.*,
        cause.id AS cause_id,
        CASE WHEN effect.cause_span_id IS NOT NULL OR effect.upstream_context_source IS NOT NULL OR effect.conflicting
            THEN edge_trust(effect, cause, effect.has_remote_cause) ELSE 'local'
        END AS trust,
        -- One call of a tool can have many spans (a framework's, a client's, a server's), but each writer adds only one.
        hash(effect.library, effect.role) AS writer
    FROM known AS effect
    LEFT JOIN known AS cause ON cause.trace_id = effect.cause_trace_id AND cause.span_id = effect.cause_span_id
),
walk AS (
    SELECT
        id AS start_id,
        id AS next_id,
        []::BIGINT[] AS seen,
        []::STRUCT(tool VARCHAR, failed BOOLEAN, waited BOOLEAN)[] AS calls,
        -- What the spans of the outermost call so far have shown.
        NULL::STRUCT(writers UBIGINT[], has_client BOOLEAN, server UBIGINT, is_handoff BOOLEAN) AS open_call,
        NULL::STRUCT(span_id VARCHAR, role VARCHAR) AS caller,
        NULL::VARCHAR AS root_run_id,
        false AS runs_differ,
        false AS crosses_unverified,
        false AS crosses_authenticated,
        false AS crosses_job,
        false AS marked_unverified,
        false AS thinned
    FROM steps
    WHERE has_record
    UNION ALL
    SELECT
        start_id,
        step.cause_id,
        list_append(seen, step.id),
        CASE
            WHEN step.tool IS NULL THEN calls
            WHEN same_call THEN [struct_update(calls[1], failed := calls[1].failed OR step.failed)] || calls[2:]
            ELSE [{tool: step.tool, failed: step.failed, waited: NOT crosses_job}] || calls
        END,
        CASE WHEN step.tool IS NULL THEN open_call ELSE {
            writers: list_append(CASE WHEN same_call THEN open_call.writers END, step.writer),
            has_client: step.role = 'mcp_client' OR (same_call AND open_call.has_client),
            server: CASE WHEN step.role = 'server' THEN step.resource WHEN same_call THEN open_call.server END,
            is_handoff: coalesce(step.edge_type IN ('local_call', 'delegated_job'), false)
                OR (same_call AND open_call.is_handoff)
        } END,
        -- The code that made the request, looking through any second instrumentation of it.
        -- A span in another process, or from another reporter, cannot explain the request away.
        coalesce(caller, CASE WHEN step.id <> start_id AND step.role <> 'http' THEN
            {span_id: step.span_id, role: CASE WHEN NOT (crosses_unverified OR crosses_authenticated) THEN step.role END}
        END),
        coalesce(walk.root_run_id, step.root_run_id),
        runs_differ OR coalesce(walk.root_run_id <> step.root_run_id, false),
        crosses_unverified OR step.trust = 'unverified_input',
        crosses_authenticated OR step.trust = 'authenticated_mcp_client',
        crosses_job OR coalesce(step.kind = 5 OR step.edge_type = 'delegated_job', false)
            OR (step.follows_link AND step.role <> 'server'),
        marked_unverified OR step.upstream_context_source IS NOT DISTINCT FROM 'unverified_input',
        walk.thinned OR coalesce(step.thinned AND step.id <> start_id, false)
    FROM (
        SELECT walk, step, coalesce(
            step.tool = calls[1].tool
            AND NOT list_contains(open_call.writers, step.writer)
            -- A server that passes a call on to another has made a new call, whatever the tool's name.
            AND NOT (step.role = 'server' AND (open_call.has_client OR coalesce(open_call.server <> step.resource, false)))
            AND NOT (open_call.is_handoff AND step.edge_type IS NOT NULL),
            false
        ) AS same_call, walk.* EXCLUDE (root_run_id, thinned)
        FROM walk
        JOIN steps AS step ON step.id = next_id
        WHERE len(seen) < 1024 AND NOT list_contains(seen, next_id)
    )
),
finished AS (
    SELECT
        *,
        CASE WHEN list_contains(seen, next_id) THEN 'cycle' WHEN next_id IS NOT NULL THEN 'too_deep' END AS cut,
        seen[-1] AS top_id
    FROM walk
    WHERE next_id IS NULL OR len(seen) = 1024 OR list_contains(seen, next_id)
)
SELECT
    start.trace_id,
    start.span_id,
    start.role,
    start.library,
    caller.span_id AS caller_span_id,
    caller.role AS caller_role,
    list_transform(calls, lambda call: call.tool) AS tool_chain,
    list_filter(calls, lambda call: call.waited) AS wrappers,
    finished.root_run_id,
    if(cut IS NULL, top.cause_trace_id, top.trace_id) AS root_trace_id,
    coalesce(cut, if(top.cause_span_id IS NULL, 'root', 'missing_parent')) AS path_end,
    CASE WHEN path_end = 'missing_parent' THEN top.cause_span_id END AS missing_span_id,
    CASE
        WHEN crosses_unverified OR path_end <> 'root' OR runs_differ THEN 'claimed'
        WHEN crosses_authenticated THEN 'authenticated'
        ELSE 'local'
    END AS run_trust,
    len(seen) - 1 AS depth,
    marked_unverified,
    finished.thinned
FROM finished
JOIN steps AS start ON start.id = start_id
JOIN steps AS top ON top.id = top_id;
