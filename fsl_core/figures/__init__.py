"""Results as charts, tables and reports."""
