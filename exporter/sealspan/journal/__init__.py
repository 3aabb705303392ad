"""The evidence: a hash-chained journal under signed checkpoints. docs/format.md specifies it."""
