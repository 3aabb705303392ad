-- Each action with all that `actions` and the findings need to know of it.
CREATE OR REPLACE VIEW action_summaries AS
WITH grouped AS (
    SELECT
        -- The executor holds an action to its plan. A sender's plan is only a plan: what it sent says more.
        arg_min(action_steps, (
            if(evidence = 'executor', state <> 'planned', NOT is_send), attempt, started_at, trace_id, span_id
        )) AS origin,
        arg_min(
            {channel: channel, method: method, host: host, port: port, path_template: path_template,
                credential_ref: credential_ref},
            (state <> 'planned', started_at, trace_id, span_id)
        ) AS plan,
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
        origin.action_id, origin.owner, origin.evidence, origin.reporter, origin.service, origin.actor, origin.library,
        origin.trace_id, origin.span_id, origin.parent_span_id, origin.root_run_id, origin.root_trace_id,
        if(is_claimed, 'claimed', origin.run_trust) AS run_trust,
        origin.tool_chain, origin.path_end, origin.missing_span_id, origin.thinned, origin.class, origin.classed_because,
        coalesce(origin.channel, plan.channel) AS channel,
        coalesce(origin.method, plan.method) AS method,
        coalesce(origin.host, plan.host) AS host,
        coalesce(origin.port, plan.port) AS port,
        coalesce(origin.path_template, plan.path_template) AS path_template,
        coalesce(origin.credential_ref, plan.credential_ref) AS credential_ref,
        origin.protocol, origin.account, origin.command_template, origin.redirected_from,
        latest.*,
        grouped.* EXCLUDE (origin, plan, latest, is_claimed)
    FROM grouped
),
policies AS (
    SELECT received_at, arg_max(from_json(
        body ->> '$.rules',
        '[{"credentials": ["VARCHAR"], "hosts": ["VARCHAR"], "methods": ["VARCHAR"], "channels": ["VARCHAR"]}]'
    ), seq) AS rules
    FROM record_rows
    WHERE kind = 'policy'
    GROUP BY received_at
),
-- Few distinct targets stand for many actions, so the patterns run once for each.
ruled AS MATERIALIZED (
    SELECT summaries.*, policies.received_at AS policy_at,
        CASE WHEN host IS NOT NULL AND starts_with(path_template, '/') THEN path_template END AS web_path
    FROM summaries
    ASOF LEFT JOIN policies ON summaries.received_at >= policies.received_at
),
guarded AS (
    SELECT DISTINCT described
    FROM (SELECT DISTINCT policy_at, (policy_at, credential_ref, host, method, channel) AS described,
        credential_ref, host, method, channel FROM ruled)
    JOIN (SELECT received_at AS policy_at, unnest(rules) AS rule FROM policies) USING (policy_at)
    WHERE matches_any(rule.credentials, credential_ref) AND matches_any(rule.hosts, host)
        AND matches_any(rule.methods, method) AND matches_any(rule.channels, channel)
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
    ruled.* EXCLUDE (gated, policy_at, web_path),
    coalesce(nullif(concat_ws(
        ' ', coalesce(method, channel), if(contains(host, ':'), '[' || host || ']', host) || concat(':' || port, web_path),
        if(web_path IS NULL, path_template, NULL), command_template
    ), ''), 'a request') AS target,
    if(evidence = 'executor', coalesce(gated, false), guarded.described IS NOT NULL) AS approval_required,
    decisions
FROM ruled
LEFT JOIN guarded ON guarded.described IS NOT DISTINCT FROM (policy_at, credential_ref, host, method, channel)
-- Where the executor enforced approval, only signed decisions count. They count for nothing else.
LEFT JOIN decided ON decided.action_id = ruled.action_id AND is_signed = coalesce(gated, false);
