"""The pages that open data."""
