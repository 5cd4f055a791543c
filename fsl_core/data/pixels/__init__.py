"""How a file's bytes become pixels."""
