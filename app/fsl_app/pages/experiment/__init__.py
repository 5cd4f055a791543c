"""The pages that try methods."""
