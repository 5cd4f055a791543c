"""Label files as tables, and how their rows are joined to images."""
