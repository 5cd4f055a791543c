"""Encode a dataset once, and keep the result."""
