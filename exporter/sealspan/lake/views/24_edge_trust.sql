-- How far the edge between two rows of `nodes` can be believed. `cause` is all NULL if it never arrived.
CREATE OR REPLACE MACRO edge_trust(effect, cause, is_remote) AS CASE
    WHEN effect.conflicting THEN 'unverified_input'
    WHEN effect.upstream_context_source = 'authenticated_mcp_client' AND effect.vouched THEN 'authenticated_mcp_client'
    WHEN effect.upstream_context_source IS NOT NULL OR is_remote THEN 'unverified_input'
    WHEN effect.reporter = cause.reporter AND effect.service IS NOT DISTINCT FROM cause.service
        -- Another resource means another process. A record that stands in for a span has none.
        AND coalesce(effect.resource = cause.resource, true) THEN 'local'
    ELSE 'unverified_input'
END;
