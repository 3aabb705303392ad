-- Each action with all that `actions` and the findings need to know of it.
CREATE OR REPLACE VIEW action_summaries AS
WITH grouped AS (
    SELECT
        action_id,
        owner,
        -- The step that places the action: the first whose path is whole, as a killed worker's is not.
        arg_min(
            struct_pack(
                evidence, reporter, service, actor, library, trace_id, span_id, parent_span_id, root_run_id,
                root_trace_id, run_trust, tool_chain, path_end, missing_span_id, thinned, class, classed_because, shard),
            (state = 'refused', path_end <> 'root', NOT is_send, attempt, started_at, trace_id, span_id)
        ) AS origin,
        -- What was sent says more than what was planned. A refusal may name a target that the executor would not take.
        arg_min(COLUMNS([
            'channel', 'protocol', 'method', 'host', 'port', 'path_template', 'account', 'command_template',
            'credential_ref', 'redirected_from'
        ]), (state = 'refused', NOT is_send, attempt, started_at, trace_id, span_id)),
        -- A send that may have arrived is not undone by a later one that never left.
        arg_max(
            {state: state, http_status: http_status, exit_status: exit_status, reason: reason, wrappers: wrappers},
            (is_send, state NOT IN ('planned', 'not_sent'), attempt, started_at, trace_id, span_id)
        ) AS latest,
        list_sort(list({
            attempt: attempt, started_at: started_at, span_id: span_id, state: state, host: host, port: port,
            credential_ref: credential_ref, idempotency_key: idempotency_key, stock_requests: stock_requests
        }) FILTER (is_send)) AS sends,
        min(started_at) AS started_at,
        max(ended_at) AS ended_at,
        min(received_at) AS received_at,
        max(last_received_at) AS last_received_at,
        bool_or(run_trust = 'claimed') OR min(root_run_id) <> max(root_run_id) AS is_claimed,
        bool_or(marked_unverified) AS marked_unverified,
        bool_or(approval_required) AS gated,
        max(dropped_attributes) AS dropped_attributes,
        max(missing_fields) AS missing_fields,
        list_sort(flatten(list(records))) AS records
    FROM action_steps
    GROUP BY action_id, owner
),
summaries AS (
    SELECT
        grouped.* EXCLUDE (origin, latest, is_claimed),
        origin.* REPLACE (if(is_claimed, 'claimed', origin.run_trust) AS run_trust),
        latest.*
    FROM grouped
),
-- The policy that counts is the one in force when the action first arrived.
ruled AS MATERIALIZED (
    SELECT summaries.*, policies.rules,
        CASE WHEN host IS NOT NULL AND starts_with(path_template, '/') THEN path_template END AS web_path
    FROM summaries
    ASOF LEFT JOIN policies ON coalesce(summaries.shard, '') = coalesce(policies.shard, '')
        AND summaries.received_at >= policies.received_at
),
-- Few distinct targets stand for many actions, so the patterns run once for each.
guarded AS (
    SELECT DISTINCT described
    FROM (
        SELECT described, unnest(described.rules) AS rule
        FROM (SELECT DISTINCT struct_pack(rules, credential_ref, host, method, channel) AS described FROM ruled)
    )
    WHERE matches_any(rule.credentials, described.credential_ref) AND matches_any(rule.hosts, described.host)
        AND matches_any(rule.methods, described.method) AND matches_any(rule.channels, described.channel)
),
decided AS (
    SELECT action_id, evidence = 'signed' AS is_signed, list_sort(list({
        decided_at: coalesce(decided_at, '-infinity'),
        -- Of decisions made at one instant, the strictest stands.
        strictness: coalesce(list_position(['approved', 'denied', 'revoked'], decision), 0),
        decision: decision, approver: approver, evidence: evidence, reporter: reporter,
        host: host, port: port, credential_ref: credential_ref
    })) AS decisions
    FROM approvals
    GROUP BY ALL
)
SELECT
    ruled.* EXCLUDE (gated, rules, web_path),
    coalesce(nullif(concat_ws(
        ' ', coalesce(method, channel), if(contains(host, ':'), '[' || host || ']', host) || concat(':' || port, web_path),
        if(web_path IS NULL, path_template, NULL), command_template
    ), ''), 'a request') AS target,
    if(evidence = 'executor', coalesce(gated, false), guarded.described IS NOT NULL) AS approval_required,
    decisions
FROM ruled
LEFT JOIN guarded ON guarded.described IS NOT DISTINCT FROM struct_pack(rules, credential_ref, host, method, channel)
-- Where the executor enforced approval, only signed decisions count. They count for nothing else.
LEFT JOIN decided ON decided.action_id = ruled.action_id AND is_signed = coalesce(gated, false);
