-- As in an approval rule: `*` and `?` are wildcards, case is ignored, and no patterns at all match anything.
CREATE OR REPLACE MACRO matches_any(patterns, given) AS
    coalesce(len(patterns), 0) = 0 OR coalesce(list_bool_or(list_transform(patterns, lambda pattern:
        given <> '' AND regexp_full_match(given, replace(replace(regexp_escape(pattern), '\*', '.*'), '\?', '.'), 'is')
    )), false);
