"""Changes to a store other than adding to it: erasure, retention, key rotation and rebuilding."""
