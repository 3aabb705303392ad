-- What each stored span is in an agent's work, whichever library wrote it. Teach it a new library here.
CREATE OR REPLACE VIEW span_roles AS
WITH parsed AS (
    SELECT *, from_json(attributes, '{
        "edge_type": "VARCHAR", "upstream_context_source": "VARCHAR", "upstream.handed_by": "VARCHAR",
        "error.type": "VARCHAR", "http.request.method": "VARCHAR", "http.method": "VARCHAR",
        "mcp.method.name": "VARCHAR", "mcp.tool.name": "VARCHAR", "tool.name": "VARCHAR",
        "gen_ai.operation.name": "VARCHAR", "gen_ai.tool.name": "VARCHAR", "gen_ai.request.model": "VARCHAR",
        "openinference.span.kind": "VARCHAR", "langsmith.span.kind": "VARCHAR", "langfuse.observation.type": "VARCHAR",
        "traceloop.span.kind": "VARCHAR", "traceloop.entity.name": "VARCHAR", "llm.request.type": "VARCHAR",
        "ai.operationId": "VARCHAR", "ai.toolCall.name": "VARCHAR",
        "haystack.tool.name": "VARCHAR", "haystack.tool.error": "VARCHAR", "haystack.component.type": "VARCHAR",
        "logfire.msg_template": "VARCHAR", "logfire.msg": "VARCHAR"}') AS said
    FROM span_rows
),
hinted AS (
    SELECT
        *,
        scope ->> '$.name' AS library,
        lower(coalesce(
            said."openinference.span.kind", said."traceloop.span.kind",
            said."langsmith.span.kind", said."langfuse.observation.type"
        )) AS framework_kind,
        said."gen_ai.operation.name" AS operation,
        -- Logfire names a span by its template, and fills it in here.
        coalesce(said."logfire.msg", name) AS title,
        coalesce(flags & 512 <> 0, false) AS has_remote_parent,
        said."mcp.method.name" IS NOT NULL OR starts_with(title, 'MCP ') OR starts_with(title, 'tools/call ')
            OR contains(coalesce(library, ''), 'instrumentation.mcp') AS speaks_mcp,
        CASE
            WHEN operation IN ('chat', 'text_completion', 'generate_content', 'embeddings') THEN true
            WHEN framework_kind IN ('llm', 'embedding', 'reranker', 'generation') THEN true
            WHEN name = 'haystack.agent.step.llm' THEN true
            WHEN regexp_matches(said."haystack.component.type", '(Generator|Embedder)$') THEN true
            WHEN said."ai.operationId" IS NOT NULL THEN contains(said."ai.operationId", '.do')
            WHEN operation = 'execute_tool' OR contains(operation, 'agent') OR framework_kind IS NOT NULL THEN false
            ELSE coalesce(said."llm.request.type", said."gen_ai.request.model") IS NOT NULL
                AND said."gen_ai.tool.name" IS NULL
        END AS calls_model,
        said.edge_type IS NOT DISTINCT FROM 'external_action' AS is_declared,
        kind = 3 AND coalesce(said."http.request.method", said."http.method") IS NOT NULL AS is_http
    FROM parsed
)
SELECT
    trace_id,
    span_id,
    parent_span_id,
    title AS name,
    kind,
    service,
    resource,
    library,
    reporter,
    vouched,
    nullif(root_run_id, '') AS root_run_id,
    said.edge_type,
    said.upstream_context_source,
    said."upstream.handed_by" AS handed_by,
    has_remote_parent,
    CASE
        WHEN is_declared THEN 'action'
        WHEN calls_model THEN 'model'
        -- Captured headers give MCP's own requests away.
        WHEN is_http AND (speaks_mcp OR contains(attributes, '"http.request.header.mcp')) THEN 'mcp_http'
        WHEN is_http THEN 'http'
        WHEN kind = 2 THEN 'server'
        WHEN speaks_mcp AND (has_remote_parent OR starts_with(title, 'MCP server')) THEN 'server'
        WHEN speaks_mcp AND (kind = 3 OR starts_with(title, 'MCP ')) THEN 'mcp_client'
        ELSE 'work'
    END AS role,
    CASE WHEN NOT calls_model THEN nullif(coalesce(
        said."gen_ai.tool.name", said."mcp.tool.name", said."ai.toolCall.name", said."tool.name",
        said."haystack.tool.name",
        CASE
            WHEN contains(title, 'tools/call ') AND speaks_mcp THEN regexp_extract(title, 'tools/call (.*)', 1)
            WHEN starts_with(title, 'execute_tool ') THEN title[14:]
            WHEN said."logfire.msg_template" = 'Function: {name}' THEN title[11:]
            WHEN framework_kind = 'tool' OR operation = 'execute_tool' THEN coalesce(said."traceloop.entity.name", title)
        END
    ), '') END AS tool,
    CASE WHEN tool IS NOT NULL THEN unwrapped(list_filter(json_extract_string(attributes, [
        '$."gen_ai.tool.call.arguments"', '$."ai.toolCall.args"', '$."ai.toolCall.input"', '$.tool_arguments',
        '$."traceloop.entity.input"', '$."input.value"', '$.input', '$."haystack.agent.step.tool.input"',
        '$."gcp.vertex.agent.tool_call_args"'
    ]) || [
        -- Strands reports them in an event.
        if((events ->> '$[0].name') = 'gen_ai.tool.message', events ->> '$[0].attributes.content', NULL)
    ], lambda given: given IS NOT NULL)[1]) END AS arguments,
    status_code = 2 OR said."error.type" IS NOT NULL OR coalesce(lower(said."haystack.tool.error") = 'true', false)
        AS failed,
    dropped_attributes > 0 OR dropped_links > 0 AS thinned,
    -- A link may name no span at all.
    list_filter(
        from_json(links, '[{"trace_id": "VARCHAR", "span_id": "VARCHAR", "flags": "BIGINT"}]'),
        lambda link: trim(link.trace_id, '0') <> '' AND trim(link.span_id, '0') <> ''
    ) AS links,
    make_timestamptz((nullif(start_time_unix_nano, 0) // 1000)::BIGINT) AS started_at,
    make_timestamptz((nullif(end_time_unix_nano, 0) // 1000)::BIGINT) AS ended_at,
    digest
FROM hinted;
