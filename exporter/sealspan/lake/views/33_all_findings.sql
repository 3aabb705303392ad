-- Every finding for every action. `findings` folds those of one kind and topic into one row.
CREATE OR REPLACE VIEW all_findings AS
WITH summaries AS MATERIALIZED (
    SELECT
        *,
        list_filter(sends, lambda send: send.state <> 'not_sent') AS departed,
        class = 'model_call' OR coalesce(method IN ('GET', 'HEAD', 'OPTIONS'), false) AS only_reads,
        state IN ('refused', 'not_sent', 'timeout', 'interrupted')
            OR coalesce(http_status >= 400, false) OR coalesce(exit_status <> 0, false) AS failed,
        -- An outcome or a parent may be on its way. A sender's clock can shorten this minute, but not stretch it.
        least(last_received_at, greatest(started_at, ended_at, sends[-1].started_at)) < now() - INTERVAL 1 MINUTE
            AS settled
    FROM action_summaries
),
sends AS (
    SELECT action_id, owner, trace_id, evidence, target, only_reads, approval_required, decisions,
        unnest(departed) AS send, unnest(departed[2:]) AS next_send
    FROM summaries
    WHERE len(sends) > 1 OR approval_required OR decisions IS NOT NULL
),
awaiting_approval AS (
    SELECT action_id
    FROM record_rows
    WHERE kind = 'approval_request' AND try_cast(body ->> '$.request.expires_at' AS TIMESTAMPTZ) > now()
),
erased_traces AS (
    SELECT trace_id, min(seq) AS erased_by
    FROM (SELECT seq, unnest(body ->> '$.spans[*].trace_id') AS trace_id FROM record_rows WHERE kind = 'erasure')
    GROUP BY ALL
),
-- Stock spans, and an SDK's tries through the executor, cannot say that they are retries. Equal requests are only set side by side.
alike AS (
    SELECT
        action_id,
        owner,
        -- A job queue or an agent tries again under a new span.
        lead(action_id) OVER (PARTITION BY owner, trace_id, service, tool_chain, target ORDER BY started_at, span_id)
            AS next_action_id,
        evidence = 'inferred' AND bool_or(NOT failed) OVER (in_order ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) AS later_succeeded
    FROM summaries
    WHERE evidence <> 'declared' AND state NOT IN ('not_sent', 'planned', 'refused')
    WINDOW in_order AS (PARTITION BY owner, trace_id, parent_span_id, target ORDER BY started_at, span_id)
),
-- For each send, each reporter's last word before it. So nobody's approval cancels another's denial.
standing AS (
    SELECT action_id, owner, send, arg_max(made, (made.decided_at <= send.started_at, made)) AS made
    FROM (SELECT action_id, owner, send, unnest(decisions) AS made FROM sends)
    WHERE made.evidence = 'declared' AND made.strictness > 0
        AND (coalesce(made.decided_at <= send.started_at, true) OR made.decision = 'denied')
    GROUP BY action_id, owner, send, made.reporter
),
claimants AS (
    SELECT action_id, string_agg(DISTINCT owner, ', ' ORDER BY owner) AS owners
    FROM action_records
    WHERE action_id IN (SELECT action_id FROM action_records GROUP BY ALL HAVING min(owner) <> max(owner))
    GROUP BY ALL
),
-- A span is stored together with its record, so one that is absent once spans have been pruned went that way.
pruned AS (
    SELECT action_id, owner
    FROM (FROM summaries WHERE path_end = 'missing_parent') ANTI JOIN span_rows USING (trace_id, span_id)
    WHERE evidence <> 'executor'
        AND EXISTS (FROM record_rows WHERE kind = 'prune' AND try_cast(body ->> '$.first_flush' AS BIGINT) > 1)
),
on_actions (action_id, owner, kind, severity, topic, detail) AS (
    SELECT action_id, owner, 'no_outcome', if(settled AND evidence <> 'inferred', 'warning', 'note'), NULL, concat(
        target, if(state = 'planned', ' was planned', ' was sent'), ', and no outcome is recorded: ',
        -- The executor journals `sent` before it transmits. Any other sender may have died in between.
        if(state = 'planned' AND evidence = 'executor', 'the executor has not sent it', 'it may have escaped'),
        CASE WHEN decisions[-1].decision <> 'approved' THEN ', though its approval was ' || decisions[-1].decision END,
        CASE WHEN NOT settled THEN '; it may still be in flight' END)
    FROM summaries
    WHERE list_contains(list_transform(sends, lambda send: send.state), 'sent')
        OR (state = 'planned' AND NOT (evidence = 'executor' AND action_id IN (FROM awaiting_approval)))

    UNION ALL
    SELECT action_id, owner, 'retry_after_timeout', 'warning', NULL, concat(
        target, ' was sent again after attempt ', send.attempt, ' ', ending(send.state), ': it may have run twice',
        CASE WHEN send.idempotency_key = next_send.idempotency_key THEN ', unless the server honours its idempotency key' END)
    FROM sends
    WHERE send.state IN ('timeout', 'interrupted', 'sent') AND next_send IS NOT NULL AND NOT only_reads

    UNION ALL
    SELECT action_id, owner, 'retry_after_timeout', 'warning', NULL, concat(
        target, ' ', ending(state), ' and a like request followed, ', next_action_id, ': it may have run twice')
    FROM summaries JOIN alike USING (action_id, owner)
    WHERE state IN ('timeout', 'interrupted') AND next_action_id IS NOT NULL AND NOT only_reads

    UNION ALL
    -- The executor cannot send without the approval that it requires, and `verify` checks that it did not.
    SELECT action_id, owner, 'approval_missing', 'warning', NULL, concat(
        target, ' was sent with no approval on record before it, and the policy requires one',
        '; record ' || erased_by || ' erased part of its trace, which may have held one')
    FROM sends ANTI JOIN standing USING (action_id, owner, send) LEFT JOIN erased_traces USING (trace_id)
    WHERE approval_required AND evidence <> 'executor'

    UNION ALL
    SELECT action_id, owner, 'approval_' || made.decision, 'warning', NULL, concat(
        'attempt ', send.attempt, ' was sent although ', made.reporter, ' reports its approval as ', made.decision,
        ' by ' || made.approver)
    FROM standing
    WHERE made.decision <> 'approved'

    UNION ALL
    SELECT action_id, owner, 'approval_mismatch', 'warning', NULL, concat(
        'approved for ', made.host, ':' || made.port, ' with ' || made.credential_ref,
        ', but attempt ', send.attempt, ' went to ', send.host, ':' || send.port, ' with ' || send.credential_ref)
    FROM standing
    WHERE made.decision = 'approved'
        AND (made.host <> send.host OR made.port <> send.port OR made.credential_ref <> send.credential_ref)

    UNION ALL
    -- With ids and query values masked, a retry that worked looks the same as the next item of a loop.
    SELECT action_id, owner, 'hidden_failure', if(later_succeeded, 'note', 'warning'), if(later_succeeded, target, NULL), concat(
        list_filter(wrappers, lambda call: NOT call.failed)[-1].tool, ' reported success, but ', target, ' ',
        coalesce('ended in HTTP ' || http_status, 'ended in exit status ' || exit_status, ending(state)),
        CASE WHEN later_succeeded THEN '; a like request, perhaps a retry, then succeeded' END)
    FROM summaries LEFT JOIN alike USING (action_id, owner)
    WHERE failed AND list_contains(list_transform(wrappers, lambda call: call.failed), false)
        -- Tools probe with reads as a matter of course.
        AND NOT (evidence = 'inferred' AND only_reads)

    UNION ALL
    SELECT action_id, owner, 'unverified_context', 'warning', NULL,
        target || ' is tied to its run through context that the receiving tool marked as unverified'
    FROM summaries
    WHERE marked_unverified

    UNION ALL
    SELECT action_id, owner, 'conflicting_action_id', 'warning', NULL, 'its id is used by ' || owners
    FROM summaries JOIN claimants USING (action_id)

    UNION ALL
    SELECT action_id, owner, 'broken_path', 'warning', NULL,
        if(path_end = 'cycle', 'its ancestors form a cycle', 'it has more ancestors than are followed')
    FROM summaries
    WHERE path_end IN ('cycle', 'too_deep')

    UNION ALL
    SELECT action_id, owner, 'missing_parent', 'note', root_trace_id || missing_span_id,
        'span ' || missing_span_id || ' has not arrived, so the run and the tool chain may be cut short'
    FROM summaries ANTI JOIN pruned USING (action_id, owner)
    WHERE path_end = 'missing_parent' AND settled AND evidence <> 'executor'

    UNION ALL
    SELECT action_id, owner, 'missing_parent', 'note', 'pruned',
        'its spans are past their retention period, so the run and the tool chain may be cut short'
    FROM pruned

    UNION ALL
    SELECT action_id, owner, 'dropped_attributes', 'note', if(dropped_attributes IS NULL, concat('above ', service), NULL),
        coalesce('its sender dropped ' || dropped_attributes || ' attributes', 'a span above it lost attributes or links')
    FROM summaries
    WHERE dropped_attributes IS NOT NULL OR thinned

    UNION ALL
    SELECT action_id, owner, 'incomplete_record', 'note', NULL, 'its span lacks ' || array_to_string(missing_fields, ', ')
    FROM summaries
    WHERE missing_fields IS NOT NULL

    UNION ALL
    SELECT action_id, owner, 'undeclared_attempts', 'note', NULL,
        'stock spans show more requests to ' || target || ' than its sender declared'
    FROM summaries
    WHERE list_max(list_transform(sends, lambda send: send.stock_requests)) > 1

    UNION ALL
    SELECT action_id, owner, 'opaque_client', 'note', concat_ws(' ', service, library),
        concat(coalesce(service, 'a service'), ' uses ', client, ', whose spans can hide ', hides)
    FROM summaries
    JOIN (VALUES
        ('requests', 'redirects and retries'), ('urllib3', 'retries'),
        ('urllib', 'redirects'), ('aiohttp_client', 'redirects')
    ) AS opaque (client, hides) ON library = 'opentelemetry.instrumentation.' || client
    WHERE evidence = 'inferred' AND class = 'action'
),
conflicts AS (
    SELECT trace_id, span_id, max(received_at) AS received_at
    FROM span_rows
    GROUP BY ALL
    HAVING min(digest) <> max(digest)
)
SELECT kind, severity, action_id, owner, trace_id, span_id, root_run_id, last_received_at AS received_at,
    min(detail) AS detail, topic
FROM on_actions JOIN summaries USING (action_id, owner)
GROUP BY ALL
UNION ALL
SELECT 'conflicting_copies', 'warning', action_id, owner, trace_id, span_id, root_run_id, conflicts.received_at,
    'span ' || span_id || ' arrived in versions that differ; all are kept in `spans`', NULL
FROM conflicts
LEFT JOIN (SELECT DISTINCT trace_id, span_id, action_id, owner FROM action_records) USING (trace_id, span_id)
LEFT JOIN (SELECT action_id, owner, root_run_id FROM summaries) USING (action_id, owner);
