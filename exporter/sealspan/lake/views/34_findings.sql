-- Things to look at. A `warning` is something that happened; a `note` is a blind spot.
-- A blind spot that many actions share is one row, which names one of them and counts them all.
CREATE OR REPLACE VIEW findings AS
SELECT * EXCLUDE (topic), count(*) OVER same AS occurrences
FROM all_findings
WINDOW same AS (PARTITION BY kind, topic, CASE WHEN topic IS NULL THEN (action_id, owner, trace_id, span_id) END)
QUALIFY row_number() OVER (same ORDER BY action_id, owner) = 1;
