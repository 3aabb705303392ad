-- The approval rules, from the time that each set came into force.
CREATE OR REPLACE VIEW policies AS
WITH carried AS (
    -- Retention removes old records, but a `prune` record repeats the lines that still stand.
    SELECT shard, unnest(json_extract_string(body, '$.carried[*]')) AS line FROM record_rows WHERE kind = 'prune'
),
recorded AS (
    SELECT shard, seq, received_at, body FROM record_rows WHERE kind = 'policy'
    UNION ALL
    SELECT shard, (line ->> '$.envelope.seq')::BIGINT, (line ->> '$.envelope.received_at')::TIMESTAMPTZ, line ->> '$.body'
    FROM carried
    WHERE (line ->> '$.envelope.kind') = 'policy'
)
SELECT received_at, shard, from_json(
    arg_max(body, seq) ->> '$.rules',
    '[{"credentials": ["VARCHAR"], "hosts": ["VARCHAR"], "methods": ["VARCHAR"], "channels": ["VARCHAR"]}]'
) AS rules
FROM recorded
GROUP BY received_at, shard;
