"""Requests with all that their results depend on, run records, the report, and replay."""
