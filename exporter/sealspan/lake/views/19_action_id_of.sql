-- A declared action that came without an id gets one from its span.
CREATE OR REPLACE MACRO action_id_of(action_id, trace_id, span_id) AS
    coalesce(action_id, 'anon_' || sha256(trace_id || span_id)[:20]);
