"""A backbone with its preprocessing, by name or from a checkpoint."""
