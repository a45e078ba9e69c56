"""Arguments as checked rows."""
