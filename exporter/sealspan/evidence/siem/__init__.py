"""Journal records as rows for a SIEM."""
