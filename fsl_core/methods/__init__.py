"""One file for each few-shot method."""
