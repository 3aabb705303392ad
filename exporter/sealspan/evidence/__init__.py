"""Verifying a store, and taking evidence out of it."""
