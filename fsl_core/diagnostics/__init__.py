"""One file for each hypothesis about why few-shot learning fails."""
