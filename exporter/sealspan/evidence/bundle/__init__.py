"""Bundles: part of the evidence in one zip, with the proofs that an outsider needs. See docs/format-bundle.md."""
