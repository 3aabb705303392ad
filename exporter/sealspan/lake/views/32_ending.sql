-- How an attempt ended, in words for a finding.
CREATE OR REPLACE MACRO ending(state) AS CASE state
    WHEN 'timeout' THEN 'timed out'
    WHEN 'sent' THEN 'left no outcome'
    WHEN 'not_sent' THEN 'never left'
    ELSE 'was ' || state
END;
