-- Every action record, with what it was classed as and why. Actions and model calls go on to `attempts`.
CREATE OR REPLACE VIEW requests AS
WITH recorded AS MATERIALIZED (
    FROM action_records
),
placed AS MATERIALIZED (
    SELECT
        record.* EXCLUDE (root_run_id, tool_chain),
        path.* EXCLUDE (trace_id, span_id, root_run_id, tool_chain, run_trust, marked_unverified),
        coalesce(record.root_run_id, path.root_run_id, path.root_trace_id) AS root_run_id,
        -- An executor's record carries its own lineage, which outlives lost spans but knows only our handoffs.
        if(len(record.tool_chain) >= len(path.tool_chain), record.tool_chain, path.tool_chain) AS tool_chain,
        path.marked_unverified OR record.upstream_context_source IS NOT DISTINCT FROM 'unverified_input'
            AS marked_unverified,
        CASE
            WHEN record.upstream_context_source = 'unverified_input' THEN 'claimed'
            WHEN record.upstream_context_source IS NOT NULL AND NOT record.vouched THEN 'claimed'
            WHEN record.root_run_id <> path.root_run_id THEN 'claimed'
            -- Nothing but its own word ties a lone span to the run that it names.
            WHEN record.root_run_id IS NOT NULL AND path.depth = 0 THEN 'claimed'
            ELSE path.run_trust
        END AS run_trust,
        evidence <> 'executor' AND action_id IN (SELECT action_id FROM recorded WHERE evidence = 'executor') AS is_outranked
    FROM recorded AS record
    JOIN paths AS path USING (trace_id, span_id)
),
stock AS (
    FROM placed WHERE evidence = 'inferred' AND NOT is_outranked
),
-- The records of sends, each beside the spans that a stock span for the same request would be, or would hang under.
accounts AS (
    SELECT *, unnest([parent_span_id, caller_span_id, span_id]) AS beside, unnest([false, false, true]) AS is_above
    FROM placed
    WHERE NOT is_outranked AND (evidence = 'executor' OR state NOT IN ('planned', 'refused'))
),
-- A stock span next to a better account of the same request. Of two stock spans, the inner one saw the wire.
repeats AS (
    SELECT
        stock.action_id,
        stock.owner,
        arg_min(
            struct_pack(other.action_id, other.owner, other.span_id, other.evidence, other.is_above),
            (other.evidence = 'inferred', other.is_above, other.action_id, other.owner, other.span_id)
        ) AS original,
        bool_and(other.is_above) AS is_innermost
    FROM (SELECT *, unnest([span_id, caller_span_id]) AS beside, unnest([false, true]) AS is_above FROM stock) AS stock
    JOIN accounts AS other USING (trace_id, beside, is_above)
    WHERE (other.reporter = stock.reporter OR other.evidence = 'executor')
        AND coalesce(other.host = stock.host, true)
        AND coalesce(other.port = stock.port, true)
        AND coalesce(other.method = stock.method OR other.channel <> stock.channel, true)
        AND (other.evidence <> 'inferred' OR (
            NOT other.is_above
            AND other.service IS NOT DISTINCT FROM stock.service
            AND (other.library IS DISTINCT FROM stock.library OR other.path_template = stock.path_template)
            -- Two spans that name each other as parent must not cancel out.
            AND other.path_end <> 'cycle'))
    GROUP BY ALL
),
-- In MCP's older mode the handshake, the stream and the closing request hang under the caller like any action.
-- They go to the URL of known transport: in their trace or, if they have no parent, within an hour of them.
transport AS (
    SELECT DISTINCT trace_id, reporter, service, host, port, path_template, received_at
    FROM stock
    WHERE caller_role = 'mcp_client'
),
beside_transport AS (
    SELECT action_id, owner
    FROM stock
    SEMI JOIN transport USING (trace_id, reporter, host, port, path_template)
    UNION
    SELECT action_id, owner
    FROM (FROM stock WHERE parent_span_id IS NULL) AS stock
    SEMI JOIN transport
        ON (transport.reporter, transport.host, transport.port, transport.path_template)
            = (stock.reporter, stock.host, stock.port, stock.path_template)
        AND transport.service IS NOT DISTINCT FROM stock.service
        AND abs(epoch(transport.received_at) - epoch(stock.received_at)) <= 3600
),
-- Libraries that work by callbacks never make their model span the current one, so its request hangs elsewhere.
-- That of a streamed answer can even end just before its request starts.
-- Time alone would also catch a tool that runs meanwhile, so the path must be that of a model's API too.
during_model AS (
    SELECT DISTINCT action_id, owner
    FROM (
        FROM stock
        WHERE method = 'POST' AND caller_role = 'work' AND regexp_matches(
            path_template,
            '/(completions|embeddings|responses|v1/messages|converse(-stream)?)$|:(streamG|g)enerateContent$'
        )
    ) AS stock
    SEMI JOIN (SELECT trace_id, reporter, service, started_at, ended_at FROM span_roles WHERE role = 'model') AS model
        ON (model.trace_id, model.reporter) = (stock.trace_id, stock.reporter)
        AND model.service IS NOT DISTINCT FROM stock.service
        AND stock.started_at BETWEEN model.started_at AND model.ended_at + INTERVAL 1 SECOND
),
judged AS (
    SELECT placed.*, repeats.original, repeats.is_innermost, CASE
        WHEN evidence = 'executor' THEN ['action', 'the executor recorded it before sending']
        WHEN is_outranked THEN ['outranked', 'a span claims the id of an action that the executor recorded']
        WHEN evidence = 'declared' THEN ['action', 'its span has edge_type=external_action']
        WHEN original.evidence = 'inferred' THEN ['repeat', 'a stock span below it shows the same request']
        WHEN original IS NOT NULL THEN ['repeat', 'a stock span of an attempt that is recorded as ' || original.action_id]
        WHEN 'model' IN (role, caller_role) THEN ['model_call', 'made by a model or embedding span']
        WHEN caller_role = 'mcp_client' THEN ['mcp_transport', 'made by an MCP client span']
        WHEN role = 'mcp_http' THEN ['mcp_transport', 'it carries MCP headers or attributes']
        WHEN beside_transport.action_id IS NOT NULL THEN ['mcp_transport', 'it goes to the URL of known MCP transport']
        WHEN during_model.action_id IS NOT NULL THEN ['model_call', 'it goes to a model API while a model span is open']
        ELSE ['action', 'a stock ' || channel || ' client span that is no model call, MCP transport or repeat']
    END AS verdict
    FROM placed
    LEFT JOIN repeats USING (action_id, owner)
    LEFT JOIN beside_transport USING (action_id, owner)
    LEFT JOIN during_model USING (action_id, owner)
),
-- Several stock requests under one attempt are retries that its sender did not declare.
enclosed AS (
    SELECT trace_id, original.span_id, count(*) AS stock_requests FROM judged WHERE is_innermost GROUP BY ALL
)
SELECT
    verdict[1] AS class,
    verdict[2] AS classed_because,
    judged.* EXCLUDE (verdict, original, is_innermost, is_outranked, role, caller_role, depth),
    original.action_id AS repeat_of,
    original.owner AS repeat_owner,
    coalesce(stock_requests, 0) AS stock_requests
FROM judged
LEFT JOIN enclosed USING (trace_id, span_id);
