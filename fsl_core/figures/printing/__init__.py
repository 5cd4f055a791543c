"""Charts and contact sheets in the print formats, drawn by Matplotlib."""
