"""Outside parties that vouch for checkpoints: C2SP witnesses and RFC 3161 timestamp authorities."""
