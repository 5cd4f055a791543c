"""Training loops and their recipes."""
